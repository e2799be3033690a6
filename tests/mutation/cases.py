"""Draw mutants and rewrites from a seed."""

import hashlib
import itertools
import random
from dataclasses import dataclass

from bytes_in_flight.catalog.dtypes import DTYPES
from bytes_in_flight.checker.checker import check
from bytes_in_flight.devices.kernel import Kernel
from mutation import bugs
from mutation.originals import SOURCES, op_of
from mutation.rewrites import REWRITES, Draft

MUTANTS, RIGHT_KERNELS = 400, 190
HEADERS = "".join(f"#include <{name}>\n" for name in ("algorithm", "cfloat", "cmath", "cstddef", "cstdint"))
HEADER_OF = {"f32": "", "f16": "#include <cuda_fp16.h>\n", "bf16": "#include <cuda_bf16.h>\n"}


@dataclass(frozen=True)
class Case:
    name: str
    original: str
    dtype: str
    bug: str  # Its kind, or "" for a right kernel.
    rewrites: tuple[str, ...]
    body: str
    call: str  # Of its wrapper, with the op's names for the arguments.

    @property
    def op(self):
        return op_of(self.original)

    @property
    def source(self):
        return HEADERS + HEADER_OF[self.dtype] + self.body

    @property
    def digest(self):
        return hashlib.sha256(self.source.encode()).hexdigest()[:12]

    def check(self):
        return check(Kernel(self.source, self.op, self.dtype, name=self.name), gpu=False)


def _draw(label, original, site, count, rng):
    """One kernel, with a random dtype and block size, the site's bug if there is one, and `count` rewrites."""
    dtype, block = rng.choice(["f32", "f32", "f16", "bf16"]), rng.choice([64, 128, 256, 512])
    text = site.plant(SOURCES[original], rng) if site else SOURCES[original]
    text = f"using T = {DTYPES[dtype].c_type};\nconstexpr int BLOCK = {block};\n\n{text}"
    op = op_of(original)
    draft = Draft(text, "launch", [*(array.name for array in op.arrays), "out", *op.sizes, "stream"])
    applied = []
    for rewrite in sorted(rng.sample(REWRITES, count), key=REWRITES.index):
        before = draft.text
        rewrite(draft, rng)
        if draft.text != before:
            applied.append(rewrite.__name__.replace("_", " "))
    call = f"{draft.wrapper}({', '.join(draft.arguments)})"
    return Case(f"{label}_{original}", original, dtype, site.kind if site else "", tuple(applied), draft.text, call)


def _sites_in_turn(rng):
    """The kinds of bug take turns. A kind with few sites uses each of them up to three times."""
    by_kind = {}
    for original, source in SOURCES.items():
        for site in bugs.sites(original, source):
            by_kind.setdefault(site.kind, []).append(site)
    queues = [rng.sample(sites, len(sites)) * (3 if len(sites) < 5 else 1) for sites in by_kind.values()]
    rng.shuffle(queues)
    return [site for turn in itertools.zip_longest(*queues) for site in turn if site]


def generate(seed=0):
    """Distinct cases, in an order in which every beginning is a fair sample: two mutants, then a rewrite."""
    rng, cases, seen = random.Random(seed), [], set()
    sites = iter(_sites_in_turn(rng))
    originals = itertools.cycle(rng.sample(list(SOURCES), len(SOURCES)))
    while len(cases) < MUTANTS + RIGHT_KERNELS:
        number = len(cases)
        if number % 3 == 2 and number < 3 * RIGHT_KERNELS:
            case = _draw(f"r{number:03}", next(originals), None, rng.randint(2, 6), rng)
        else:
            site = next(sites)
            case = _draw(f"m{number:03}", site.original, site, rng.choice([0, 0, 1, 3]), rng)
        if case.body not in seen and (case.bug or case.rewrites):
            seen.add(case.body)
            cases.append(case)
    return cases
