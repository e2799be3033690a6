"""The names under which recordings keep a kernel's timings.

Format 1 hashed the kernel together with the launcher of commit 67d6866. That text is kept in format_1_frame.txt, and is
never compiled or changed, so today's launcher can change without orphaning a recording.
"""

import functools
from pathlib import Path

from .inline import NVCC_FLAGS
from .parse.source import digest, fingerprint

_PRELUDE = "#include <cuda_fp16.h>\n#include <cstdint>\n"


@functools.cache
def _frame(element: str, out_at: int) -> str:
    launcher = Path(__file__).with_name("format_1_frame.txt").read_text()
    return f"using bif_element = {element};\n#define BIF_OUT_AT {out_at}\n{launcher}\n"


def of_kernel(body: str, name: str, element: str, inputs: int) -> str:
    return digest(fingerprint(f"{_PRELUDE}{_frame(element, inputs)}{body}\nBIF_EXPORT({name})"), NVCC_FLAGS)


def of_tuned_kernel(body: str, formulas: str, formula: str, element: str) -> str:
    entry = f"""extern "C" int bif_launch(const bif_support::Launch* l) {{
        return tuned::launch<tuned::{formula}>(
            (const {element}*)l->a, (const {element}*)l->b, ({element}*)l->out, l->n, l->stream);
    }}"""
    return digest(fingerprint(f"{_PRELUDE}{body}\n{_frame(element, 2)}{formulas}\n{entry}"), NVCC_FLAGS)
