"""Find a kernel's race, and what its two threads did round it."""

from ..compiler.recipe import Recipe
from ..devices.virtual import tracing, wording
from ..devices.virtual.device import Settings
from ..devices.virtual.execution import Race
from ..devices.virtual.kernel import VirtualKernel
from ..devices.virtual.layout import Kind
from ..system.errors import InputError
from ..system.language import tr
from . import faults
from .cases import Cases
from .trials import Trials


def find(recipe: Recipe) -> Race:
    """The same race that the checker names first."""
    with VirtualKernel(recipe) as kernel:
        trials = Trials(kernel, Cases(recipe, 0, kernel.largest_size))
        for group in ("sizes", "values"):
            trials.run_all(trials.cases.of(group))
        trial = next((trial for trial, fault in faults.gather(trials.done, trials) if fault.kind == "race"), None)
        incidents = wording.telling(trial.execution, recipe.source)[0] if trial else []
        incident = next((one for one in incidents if one.kind == Kind.RACE), None)
        if trial is None or incident is None:
            raise InputError(
                tr("{name} has no race to draw. bif.check says whether anything else is wrong.", name=recipe.name)
            )
        acts = wording.in_program_order(incident)
        watched = tuple((act.thread.block, act.thread.warp) for act in acts)
        seen = kernel.run(trial.case, Settings(accesses=5 * tracing.MOST_ACCESSES, watched=watched)).execution.accesses
    own = [access for access in seen if access.launch_number == incident.launch_number]
    is_racing = [access.array == incident.place.array for access in own]
    named = tracing.with_short_names(recipe, own)
    array = next(
        (access.array for access, racing in zip(named, is_racing, strict=True) if racing), incident.place.array
    )
    return Race(recipe.name, trial.case.setting, acts, array, incident.place, named)
