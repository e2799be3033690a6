"""Choose the function of a source that computes an op: a kernel, or host code that launches kernels."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...catalog.dtypes import Dtype
from ...catalog.op import Op
from ...system.errors import BuildError, unknown
from ...system.language import later, listed, tr
from . import parameters, trimming
from .declarations import Declaration, Words, closing, split_at_commas, words_of
from .parameters import BLOCK_NAME, Misfit, Parameter

LAUNCH = "launch"
_BLOCK_CHOSEN = later("A chosen block size takes its place. To keep your own grid, change the block inside launch.")
_HOST_ARRAYS = later("It takes arrays in the host's memory, and here they are on the GPU.")
_IN_A_CLASS = later("It is a class. To have its launch checked, add a plain function that calls it.")
_TIMERS = {"cudaEventElapsedTime", "chrono", "gettimeofday", "clock", "clock_gettime"}
_WIDTH_NAME = re.compile(r"(?i)k?(vec\w*|pack\w*|\w*per_?thread|width|unroll\w*|items|ilp|coarse\w*)")


class Ambiguous(BuildError):
    """The source holds several functions that could be meant, so there is no verdict on any of them."""


@dataclass(frozen=True)
class Request:
    op: Op
    dtype: Dtype
    inputs: tuple[str, ...]  # The op's inputs, in the order and number in which the function takes them.
    per_thread: int
    block: int
    block_is_chosen: bool
    wanted: str  # A function's name, perhaps with template arguments, or "".
    allows_host_arrays: bool = False  # Whether a wrapper that copies its arrays to the GPU itself will do.

    @property
    def signature(self) -> str:
        element, out = self.dtype.spelling, self.op.out_dtype(self.dtype).spelling
        parts = [f"const {element}* {array.name}" for array in self.op.arrays] + [f"{out}* out"]
        parts += [f"int64_t {size}" for size in self.op.sizes] + [f"float {scalar}" for scalar in self.op.scalars]
        return f"({', '.join(parts)})"


@dataclass(frozen=True)
class Entry:
    declaration: Declaration
    arguments: tuple[str, ...]  # Of its template.
    parameters: tuple[Parameter, ...]
    roles: tuple[str, ...]
    overwritten: str  # The input that it turns into the output, if it works in place.
    address: str  # A C++ expression.
    alternatives: tuple[tuple[str, ...], ...] = ()  # Other roles that the parameters' names would allow.
    takes_host_arrays: bool = False
    passed_over: str = ""  # Why the source's own wrapper is not the entry, if it has one.
    wrapper: str = ""  # That wrapper's name.

    @property
    def is_kernel(self) -> bool:
        return self.declaration.is_kernel

    @property
    def uses_stream(self) -> bool:
        streams = [one.name for one, role in zip(self.parameters, self.roles, strict=True) if role == parameters.STREAM]
        return any(name in self.declaration.body for name in streams)

    @property
    def name(self) -> str:
        return self.declaration.full_name + (f"<{', '.join(self.arguments)}>" if self.arguments else "")


def _used_as(declaration: Declaration, declarations: Sequence[Declaration]) -> Iterator[tuple[Words, ...]]:
    """The template arguments with which the rest of the file names this function."""
    for other in declarations:
        if other is not declaration:
            pattern = rf"\b{re.escape(declaration.name)} < ([^<>;]*)>"
            yield from (split_at_commas(text.split()) for text in re.findall(pattern, " ".join(other.words)))


def _type_argument(name: str, default: Words, declaration: Declaration, request: Request, first: bool) -> str:
    uses = [parameters.read_parameter(words, {}) for words in declaration.parameters if name in words]
    if any(use.is_pointer for use in uses):
        is_output_alone = not first and request.op.output_dtype
        return (request.op.out_dtype(request.dtype) if is_output_alone else request.dtype).c_type
    if default:
        return " ".join(default)
    if re.search(r"(?i)ind|idx|size|int|offset", name):
        return "int64_t"
    return "float" if uses or re.search(r"(?i)acc|compute|math", name) else ""


def _template_arguments(
    declaration: Declaration, declarations: Sequence[Declaration], request: Request, given: Sequence[Words]
) -> dict[str, str]:
    """Those not given are the element type, the launch's numbers, a default, or what the file itself uses."""
    values: dict[str, str] = {}
    for at, words in enumerate(declaration.template):
        own = parameters.without_default(words)
        name, default = own[-1], words[len(own) + 1 :]
        used = [use[at] for use in _used_as(declaration, declarations) if at < len(use)]
        literals = [" ".join(use) for use in used if not any(word.isidentifier() for word in use)]
        if at < len(given):
            value = " ".join(given[at])
        elif own[0] in ("typename", "class"):
            value = _type_argument(name, default, declaration, request, not values)
        elif (BLOCK_NAME.fullmatch(name) and len(request.op.sizes) == 1) or name.lower().endswith("threads"):
            value = str(request.block)
        elif _WIDTH_NAME.fullmatch(name) and (request.per_thread > 1 or not (default or literals)):
            value = str(request.per_thread)
        else:
            value = (
                " ".join(default)
                or next(iter(literals), "")
                or (str(request.block) if BLOCK_NAME.fullmatch(name) else "")
            )
        if not value:
            example = ", ".join([*values.values(), f"{name}, ..." if at + 1 < len(declaration.template) else name])
            raise Misfit(
                tr(
                    'Its template needs {name}. Give the arguments, as in --kernel "{function}<{example}>".',
                    name=name,
                    function=declaration.name,
                    example=example,
                )
            )
        values[name] = " ".join(values.get(word, word) for word in words_of(value))
    return values


def _reads_on_the_host(function: Declaration, arrays: Sequence[str]) -> bool:
    """Whether it copies one of these parameters to the GPU, or reads it itself. `launch` always gets the GPU's own."""
    if function.name == LAUNCH:
        return False
    body = function.body
    for at, word in enumerate(body[:-1]):
        if (word.startswith("cudaMemcpy") or word == "memcpy") and body[at + 1] == "(":
            arguments = split_at_commas(body[at + 2 : closing(body, at + 1)])
            is_from_the_host = word == "memcpy" or ("cudaMemcpyHostToDevice",) in arguments
            if is_from_the_host and not set(arrays).isdisjoint(itertools.chain(*arguments[1:2])):
                return True
        if word in arrays and body[at + 1] == "[" and "__device__" not in body:  # In a lambda it may be the GPU's code.
            before = next(word for word in reversed(body[:at]) if word != "(")
            if before not in ("&", "sizeof", "decltype", ".", "->"):
                return True
    return False


def _fit(declaration: Declaration, declarations: Sequence[Declaration], request: Request) -> Entry:
    given = split_at_commas(words_of(request.wanted.partition("<")[2].removesuffix(">")))
    values = _template_arguments(declaration, declarations, request, given)
    aliases: Mapping[str, Words] = parameters.aliases_in(declarations) | {k: words_of(v) for k, v in values.items()}
    read = tuple(parameters.read_parameter(words, aliases) for words in declaration.parameters)
    block = request.block if request.block_is_chosen else 0
    roles = parameters.roles_of(read, declaration.body, request.op, request.dtype, request.inputs, block)
    # The name is qualified, so that one from a `using namespace`, such as std::copy, is not found beside it.
    address = "&::" + declaration.full_name + (f"<{', '.join(values.values())} >" if values else "")
    if sum(other.name == declaration.name and bool(other.body) for other in declarations) > 1:
        types = (" ".join(values.get(w, w) for w in parameters.without_default(p)) for p in declaration.parameters)
        result = "void" if "void" in declaration.head else declaration.head[-1]
        address = f"static_cast<{result} (*)({', '.join(types)})>({address})"
    inputs = [one.name for one, role in zip(read, roles.chosen, strict=True) if role in request.inputs]
    return Entry(
        declaration,
        tuple(values.values()),
        read,
        roles.chosen,
        roles.overwritten,
        address,
        roles.alternatives,
        takes_host_arrays=not declaration.is_kernel and _reads_on_the_host(declaration, inputs),
    )


def _best_overload(overloads: Sequence[Declaration], declarations: Sequence[Declaration], request: Request) -> Entry:
    fits, reasons = [], []
    for declaration in overloads:
        try:
            fits.append(_fit(declaration, declarations, request))
        except Misfit as reason:
            reasons.append(str(reason))
    if not fits:
        raise Misfit(reasons[0])
    # As C++ would choose: the one with the exact element type, and a plain function before a template.
    return min(
        fits, key=lambda fit: (not any(p.is_pointer and p.dtype_name for p in fit.parameters), len(fit.arguments))
    )


def _wrappers(declarations: Sequence[Declaration], kernel: str) -> list[Declaration]:
    """The host functions that take arrays and launch this kernel alone or, where none is named, any kernels."""
    found = []
    for host in declarations:
        if not host.body or host.is_kernel or "__device__" in host.head or trimming.uses_torch(host):
            continue
        launched = {one.full_name for one in trimming.reached(declarations, [host]) if one.is_kernel}
        takes_arrays = host.name != "main" and bool(host.parameters)
        if takes_arrays and (launched == {kernel} if kernel else launched or host.name == LAUNCH):
            found.append(host)
    return found


def _outermost(fits: Sequence[Entry], declarations: Sequence[Declaration]) -> list[Entry]:
    """The wrappers that a caller of the file would use: not their helpers, and not a benchmark that repeats them."""
    fits = [fit for fit in fits if fit.declaration.name == LAUNCH] or fits
    fits = [fit for fit in fits if not fit.takes_host_arrays] or fits
    fits = [fit for fit in fits if _TIMERS.isdisjoint(fit.declaration.body)] or fits
    called = {
        helper.full_name
        for fit in fits
        for helper in trimming.reached(declarations, [fit.declaration])
        if helper.full_name != fit.declaration.full_name
    }
    return [fit for fit in fits if fit.declaration.full_name not in called] or list(fits)


def _launcher(wrappers: Sequence[Declaration], declarations: Sequence[Declaration], request: Request) -> Entry | None:
    """The wrapper that computes the op, whatever its name."""
    fits = []
    for wrapper in wrappers:
        with contextlib.suppress(Misfit):
            fits.append(_fit(wrapper, declarations, request))
    fits = [fit for fit in fits if request.allows_host_arrays or not fit.takes_host_arrays]
    if request.block_is_chosen:
        fits = [fit for fit in fits if any(BLOCK_NAME.fullmatch(one.name) for one in fit.parameters)]
    fits = _outermost(fits, declarations)
    names = list(dict.fromkeys(fit.declaration.full_name for fit in fits))
    if len(names) > 1:
        raise Ambiguous(
            tr(
                "There are {count} functions here that could launch {op} ({functions}). Choose one with --kernel NAME.",
                count=len(names),
                op=request.op.name,
                functions=listed(names),
            )
        )
    return _best_overload([fit.declaration for fit in fits], declarations, request) if fits else None


def _why_not(wrapper: Declaration, declarations: Sequence[Declaration], request: Request) -> str:
    """Why a wrapper was not called."""
    try:
        fit = _fit(wrapper, declarations, request)
    except Misfit as reason:
        return str(reason)
    return tr(_HOST_ARRAYS if fit.takes_host_arrays and not request.block_is_chosen else _BLOCK_CHOSEN)


def choose(declarations: Sequence[Declaration], request: Request) -> Entry:
    defined = [d for d in declarations if d.body and d.words[:3] != ("template", "<", ">")]
    kernels = list(dict.fromkeys(d.full_name for d in defined if d.is_kernel))
    if wanted := request.wanted.partition("<")[0].strip():
        named = [d for d in defined if wanted in (d.name, d.full_name) and not trimming.uses_torch(d)]
        chosen = [d for d in named if d.is_kernel] or [d for d in named if "__device__" not in d.head]
        if not chosen and kernels:
            raise unknown(later("kernel"), wanted, kernels)
    else:
        chosen = [d for d in defined if d.is_kernel]
    wrappers = []
    if "<" not in request.wanted and all(d.is_kernel for d in chosen):
        wrappers = _wrappers(declarations, chosen[0].full_name if wanted and chosen else "")
    if launcher := _launcher(wrappers, declarations, request):
        return launcher
    if not chosen:
        raise BuildError(tr("There is no __global__ function here. Begin the kernel with `__global__ void`."))
    launches = [wrapper for wrapper in wrappers if wrapper.name == LAUNCH]
    if len({d.full_name for d in chosen}) > 1:
        if not launches or request.block_is_chosen:
            raise Ambiguous(
                tr(
                    "There are {count} __global__ functions here ({kernels}). "
                    "Choose one with --kernel NAME, or define void launch{parameters}, cudaStream_t stream) to "
                    "launch several.",
                    count=len(kernels),
                    kernels=listed(kernels),
                    parameters=request.signature[:-1],
                )
            )
        chosen = launches
    try:
        found = _best_overload(chosen, declarations, request)
    except Misfit as reason:
        signature = request.signature if chosen[0].is_kernel else f"{request.signature[:-1]}, cudaStream_t stream)"
        raise BuildError(
            tr(
                "{name} does not fit {op} in {dtype}. {reason} These parameters would fit, under any names: "
                "{signature}.",
                name=chosen[0].name,
                op=request.op.name,
                dtype=request.dtype.name,
                reason=reason,
                signature=signature,
            )
        ) from None
    unused = launches or [wrapper for wrapper in wrappers if any("*" in words for words in wrapper.parameters)]
    if found.is_kernel and unused:
        return dataclasses.replace(
            found, passed_over=_why_not(unused[0], declarations, request), wrapper=unused[0].name
        )
    classes = [d for d in declarations if d.words[0] in ("struct", "class") and found.declaration.name in d.words]
    if found.is_kernel and classes and not trimming.uses_torch(classes[0]):
        return dataclasses.replace(found, passed_over=tr(_IN_A_CLASS), wrapper=classes[0].defined_name)
    return found
