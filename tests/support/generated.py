"""Random kernels, for comparing the virtual GPU with a real one. All of them end, and none has a race.

Each thread reads four words, and stores one 64-bit result for each of its kernel's steps.
"""

import itertools
import random
from dataclasses import dataclass

import ml_dtypes  # noqa: F401  It gives NumPy the name bfloat16.
import numpy as np

from bytes_in_flight.catalog.launch import Launch
from bytes_in_flight.compiler.build import Build
from bytes_in_flight.compiler.compiled import Compiled
from bytes_in_flight.compiler.parse.source import Source
from bytes_in_flight.compiler.program import PRELUDE
from bytes_in_flight.devices.virtual.device import Device, Settings

LAUNCH = Launch((4, 2, 2), (8, 4, 4))
THREADS = LAUNCH.blocks * LAUNCH.threads
ROUNDED = ("rn", "rz", "rm", "rp")
SIGNED, UNSIGNED, RAW = ([f"{sign}{bits}" for bits in (16, 32, 64)] for sign in "sub")
HALVES = ("f16", "f16x2", "bf16", "bf16x2")
HEAD = """
#include <cuda_bf16.h>
#include <cstring>
using u64 = unsigned long long;
template <class T> __device__ T as(u64 word) { T value; memcpy(&value, &word, sizeof value); return value; }
template <class T> __device__ u64 bits(T value) { u64 word = 0; memcpy(&word, &value, sizeof value); return word; }
__device__ __noinline__ unsigned apart(unsigned a, unsigned k) { return k ? apart(a * 3 + 1, k - 1) ^ a : a; }
__constant__ int table[8] = {3, -1, 4, -1, 5, 9, -2, 6};
"""


@dataclass(frozen=True)
class Step:
    name: str
    code: str  # It sets `r`.
    kind: str = ""  # The result's float type, if it has one.


def _register(kind):
    width = 32 if kind.endswith("x2") or kind == "tf32" else int("".join(filter(str.isdigit, kind)))
    width = 16 if kind in ("e4m3x2", "e5m2x2") else max(16, width)
    if kind in ("f32", "f64"):
        return {"f32": ("f", "float"), "f64": ("d", "double")}[kind]
    return {16: ("h", "unsigned short"), 32: ("r", "unsigned"), 64: ("l", "u64")}[width]


def _source(kind, at):
    """Each format has its own four words of special and random values. A `#` asks for a small whole number."""
    if kind.startswith("#"):
        return f'"r"(unsigned(in[{at}] >> 7) % {kind[1:]})'
    pool = {"f32": 4, "f64": 8, "f16": 12, "bf16": 16}.get(kind.removesuffix("x2"), 0)
    return '"{}"(as<{}>(in[{}]))'.format(*_register(kind), pool + at)


def instruction(opcode, result, *sources, more=""):
    operands = ", ".join(f"%{at}" for at in range(1, len(sources) + 1)) + more
    text = f"{opcode} %0, {operands};"
    if result == "pred":
        result, text = "u32", f"{{.reg .pred p; {opcode} p, {operands}; selp.u32 %0, 1, 0, p;}}"
    letter, spelling = _register(result)
    given = ", ".join(_source(kind, at) for at, kind in enumerate(sources))
    code = f'{spelling} d; asm("{text}" : "={letter}"(d) : {given}); r = bits(d);'
    return Step(opcode, code, result if result[0] == "f" or result[:2] == "bf" else "")


def _integer_instructions():
    for k in SIGNED + UNSIGNED:
        wide = f"{k[0]}{2 * int(k[1:])}"
        yield from (instruction(f"{op}.{k}", k, k, k) for op in ("add", "sub", "mul.lo", "mul.hi", "min", "max"))
        yield from (instruction(f"{op}.{k}", k, k, k, k) for op in ("mad.lo", "mad.hi", "sad"))
        yield from (instruction(f"setp.{test}.{k}", "pred", k, k) for test in ("eq", "ne", "lt", "le", "gt", "ge"))
        yield instruction(f"shr.{k}", k, k, "#70")
        if k[1:] != "64":
            yield from (instruction(f"mul.wide.{k}", wide, k, k), instruction(f"mad.wide.{k}", wide, k, k, wide))
        if k[1:] != "16":
            yield instruction(f"bfe.{k}", k, k, "#32", "#32")
            yield from (instruction(f"{op}.{k}", "u32", k) for op in ("bfind", "bfind.shiftamt"))
    yield from (instruction(f"{op}.{k}", k, k) for op in ("abs", "neg") for k in SIGNED)
    for k in RAW:
        yield from (instruction(f"{op}.{k}", k, k, k) for op in ("and", "or", "xor"))
        yield from (instruction(f"not.{k}", k, k), instruction(f"cnot.{k}", k, k), instruction(f"shl.{k}", k, k, "#70"))
    for k in RAW[1:]:
        yield from (instruction(f"{op}.{k}", "u32", k) for op in ("popc", "clz"))
        yield from (instruction(f"brev.{k}", k, k), instruction(f"bfi.{k}", k, k, k, "#32", "#32"))
    for op in ("add.sat.s32", "sub.sat.s32", "mul24.lo.s32", "mul24.hi.u32", "min.relu.s32", "max.s16x2", "add.u16x2"):
        yield instruction(op, "b32", "b32", "b32")
    for op in ("prmt.b32", "shf.l.wrap.b32", "shf.r.clamp.b32", "dp4a.u32.s32", "dp4a.s32.s32", "mad24.lo.u32"):
        yield instruction(op, "b32", "b32", "b32", "b32")
    yield from (
        instruction(f"dp2a.{op}", *["b32"] * 4) for op in ("lo.s32.s32", "hi.s32.s32", "hi.u32.s32", "lo.s32.u32")
    )
    yield from (instruction("lop3.b32", *["b32"] * 4, more=f", {table}") for table in (0x1E, 0xCA, 0x96))
    yield instruction("slct.b32.f32", "b32", "b32", "b32", "f32")


def _real_instructions():
    for k, rounding in itertools.product(("f32", "ftz.f32", "f64"), ROUNDED):
        for op, count in {"add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "rcp": 1, "sqrt": 1}.items():
            yield instruction(f"{op}.{rounding}.{k}", *[k[-3:]] * (count + 1))
    for k in ("f32", "ftz.f32", "f64", *HALVES):
        plain = k.removeprefix("ftz.")
        yield from (instruction(f"{op}.{k}", *[plain] * 3) for op in ("min", "max"))
        yield from (instruction(f"{op}.{k}", plain, plain) for op in ("abs", "neg"))
        if not k.endswith("x2"):
            tests = ("eq", "ne", "lt", "ge", "equ", "neu", "leu", "gtu", "num", "nan")
            yield from (instruction(f"setp.{test}.{k}", "pred", plain, plain) for test in tests)
    for k in HALVES:
        yield from (instruction(f"{op}.{k}", k, k, k) for op in ("add.rn", "sub.rn", "mul.rn", "min.NaN", "max.NaN"))
        yield from (instruction(f"{op}.{k}", k, k, k, k) for op in ("fma.rn", "fma.rn.relu"))
        yield instruction(f"tanh.approx.{k}", k, k)
    for op, k in itertools.product(("min", "max", "min.NaN"), ("f32", *HALVES)):
        yield instruction(f"{op}.xorsign.abs.{k}", k, k, k)
    for k in ("f32", "f64"):
        yield instruction(f"copysign.{k}", k, k, k)
        yield from (instruction(f"testp.{what}.{k}", "pred", k) for what in ("finite", "infinite", "subnormal"))
    for op in ("add.rn.sat.f32", "max.NaN.f32", "div.approx.f32", "div.full.f32", "set.lt.f32.f32"):
        yield instruction(op, "f32", "f32", "f32")
    yield from (instruction(f"set.gt.{k}.{k}", k, k, k) for k in HALVES[1::2])
    for op, flush in itertools.product(("rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos"), ("", ".ftz")):
        yield instruction(f"{op}.approx{flush}.f32", "f32", "f32")
    yield from (instruction("tanh.approx.f32", "f32", "f32"), instruction("ex2.approx.f16x2", "f16x2", "f16x2"))
    yield instruction("ex2.approx.ftz.bf16x2", "bf16x2", "bf16x2")
    yield from (instruction(f"div.{accuracy}.ftz.f32", "f32", "f32", "f32") for accuracy in ("approx", "full"))
    yield from (instruction(f"{op}.approx.ftz.f64", "f64", "f64") for op in ("rcp", "rsqrt"))


def _conversions():
    wholes = [*SIGNED, *UNSIGNED]
    for to, start in itertools.permutations(wholes, 2):
        yield instruction(f"cvt.{to}.{start}", to, start)
        if int(to[1:]) < int(start[1:]) or (to[0], start[0]) == ("u", "s"):
            yield instruction(f"cvt.sat.{to}.{start}", to, start)
    for real, rounding in itertools.product(("f16", "bf16", "f32", "f64"), ROUNDED):
        for whole in ("s16", "s32", "u32", "s64", "u64"):
            yield instruction(f"cvt.{rounding}i.{whole}.{real}", whole, real)
            yield instruction(f"cvt.{rounding}.{real}.{whole}", real, whole)
        yield instruction(f"cvt.{rounding}i.{real}.{real}", real, real)
    for to, start in (("f16", "f32"), ("bf16", "f32"), ("f16", "f64"), ("bf16", "f64"), ("f32", "f64")):
        yield instruction(f"cvt.{start}.{to}", start, to)
        yield from (instruction(f"cvt.{rounding}.{to}.{start}", to, start) for rounding in ROUNDED)
    for form in ("rn.f16x2", "rz.bf16x2", "rn.relu.f16x2", "rn.satfinite.e4m3x2", "rn.satfinite.e5m2x2"):
        yield instruction(f"cvt.{form}.f32", form.rpartition(".")[2], "f32", "f32")
    yield instruction("cvt.rn.f16x2.e4m3x2", "f16x2", "e4m3x2")
    yield from (instruction("cvt.sat.f32.f32", "f32", "f32"), instruction("cvt.rn.satfinite.f16.f32", "f16", "f32"))


def _matrix_instructions():
    """Each warp has 32 rows of 16 bytes, which its lanes name in a scrambled order."""
    start = (
        "__shared__ uint4 tile[128]; unsigned x[4] = {}; for (int k = 0; k < 4; ++k) x[k] = in[k] + i;"
        "tile[t] = {~x[0], ~x[1], ~x[2], ~x[3]}; __syncwarp();"
        "unsigned row = __cvta_generic_to_shared(tile + t / 32 * 32 + (t * 13 + 5) % 32);"
    )
    end = "r = 0; for (unsigned word : x) r = r * 0x9E3779B97F4A7C15 + word;"
    for count, trans in itertools.product((1, 2, 4), ("", ".trans")):
        form = f"sync.aligned.m8n8.x{count}{trans}.shared.b16"
        words = "{" + ", ".join(f"%{at}" for at in range(count)) + "}"
        results, values = (", ".join(f'"{use}"(x[{at}])' for at in range(count)) for use in ("=r", "r"))
        load = f'asm volatile("ldmatrix.{form} {words}, [%{count}];" : {results} : "r"(row) : "memory");'
        store = f'asm volatile("stmatrix.{form} [%{count}], {words};" :: {values}, "r"(row) : "memory");'
        yield Step(f"ldmatrix.{form}", f"{start} {load} {end}")
        yield Step(f"stmatrix.{form}", f"{start} {store} __syncwarp(); memcpy(x, tile + t, 16); {end}")
    yield instruction("movmatrix.sync.aligned.m8n8.trans.b16", "b32", "b32")


def _whole(rng, depth):
    """A C++ expression whose every step is defined."""
    if not depth:
        return rng.choice([f"unsigned(in[{rng.randrange(4)}])", "t", "v", f"{rng.randrange(300)}u"])
    a, b, c = (_whole(rng, rng.randrange(depth)) for _ in range(3))
    forms = [f"{a} {sign} {b}" for sign in "+-*&|^"] + [f"{a} {sign} ({b} | 1)" for sign in "/%"]
    forms += [f"{a} << {b} % 32", f"int({a}) >> {b} % 32", f"int({a}) < int({b}) ? {c} : {a}", f"table[{a} % 8]"]
    forms += [f"int({a} >> 1) / (int({b} % 999) + 1)", f"(in[0] * {a}) / ({b} + 1ull) >> 9", f"short({a}) * char({b})"]
    return f"unsigned({rng.choice([*forms, f'apart({a}, {b} % 4)'])})"


def _real(rng, depth, spelling):
    if not depth:
        pool = {"float": 4, "double": 8, "half": 12, "__nv_bfloat16": 16}[spelling]
        return f"as<{spelling}>(in[{pool + rng.randrange(4)}])"
    a, b, c = (_real(rng, rng.randrange(depth), spelling) for _ in range(3))
    forms = [f"{a} + {b}", f"{a} - {b}", f"{a} * {b}", f"{a} * {b} + {c}", f"{a} < {b} ? {c} : {a}"]
    if spelling in ("float", "double"):
        forms += [f"{a} / {b}", f"sqrt({a})", f"floor({a})"]
    return f"{spelling}({rng.choice(forms)})"


def _statement(rng, depth, together):
    """With `together`, every thread of the block runs it."""
    a, b = _whole(rng, 2), _whole(rng, 2)
    forms = [f"v = {a};", f"own[{a} % 5] += {b}; v ^= own[{b} % 5];"]
    if depth:
        first, second = (_statement(rng, depth - 1, False) for _ in range(2))
        forms += [f"if ({a} % 3) {{ {first} }} else {{ {second} }}"]
        forms += [f"for (int k = {a} % 6; k; --k) {{ {first} if (v % 7 == 0) break; {second} }}"]
        forms += [f"switch ({a} % 4) {{ case 0: {first} case 1: v += 5; break; default: {second} }}"]
    if together:
        width, way = rng.choice([4, 16, 32]), rng.choice(["_up", "_down", "_xor", ""])
        update = rng.choice(["Add", "Max", "Min", "Xor", "Or", "And"])
        forms += [
            f"v += __shfl{way}_sync(~0u, {a}, {b} % {width}, {width});",
            f"v ^= __ballot_sync(~0u, {a} % 2) + __any_sync(~0u, {b} % 40 == 0) + __all_sync(~0u, {b} % 40);",
            f"v += __reduce_{rng.choice(['add', 'max', 'xor'])}_sync(~0u, {a}) + __match_any_sync(~0u, {b} % 4);",
            f"s[t] = {a}; __syncthreads(); v += s[{b} % 128]; v += __syncthreads_count(v % 2);",
            f"s[t] = v; __syncthreads(); atomic{update}(s + {a} % 9, {b}); __syncthreads(); v = s[t % 9]; "
            "__syncthreads();",
            "s[t] = v; __syncwarp(); v += ((uint4*)s)[t / 4].z + ((unsigned char*)s)[4 * (t ^ 5) + 1]; "
            "__syncthreads();",
        ]
        if depth:
            forms += [f"for (int lap = 0; lap < 3; ++lap) {{ {_statement(rng, depth - 1, True)} }}"] * 2
    return rng.choice(forms)


def _program(rng):
    """Threads either make recursive calls or work together. An H100 stops some kernels that do both, with
    "illegal instruction", and the cause is not known."""
    together = rng.random() < 0.8
    texts = [_statement(rng, 2, together) for _ in range(6)]
    steps = [Step(text, f"{text.replace('apart(', 'min(') if together else text} r = v;") for text in texts]
    for kind, spelling in rng.sample(
        [("f32", "float"), ("f64", "double"), ("f16", "half"), ("bf16", "__nv_bfloat16")], 1
    ):
        text = _real(rng, 3, spelling)
        steps.append(Step(text, f"r = bits({text});", kind))
    return steps


def kernels(programs, seed=0):
    """Lists of steps: every instruction form, eight to a kernel, and then so many random programs."""
    forms = [*_integer_instructions(), *_real_instructions(), *_conversions(), *_matrix_instructions()]
    rng = random.Random(seed)
    return [forms[at : at + 8] for at in range(0, len(forms), 8)] + [_program(rng) for _ in range(programs)]


def source_of(batch):
    text = HEAD
    for number, steps in enumerate(batch):
        body = "\n".join(f"{{ u64 r; {step.code} out[{at} * {THREADS} + i] = r; }}" for at, step in enumerate(steps))
        text += f"""extern "C" __global__ void k{number}(const u64* in, u64* out) {{
__shared__ __align__(16) unsigned s[128];
unsigned t = threadIdx.x + 8 * (threadIdx.y + 4 * threadIdx.z), v = 1, own[5] = {{}};
unsigned i = t + 128 * (blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z));
in += 20 * i;
{body}
}}
"""
    return text


@dataclass(frozen=True)
class ForBothDevices(Compiled):
    cubin: bytes = b""


def compiled(batch):
    text = source_of(batch)
    build = Build(Source(text), PRELUDE + text)
    code = build.compiled()
    return ForBothDevices(code.source, code.ptx, code.log, cubin=build.cubin())


def inputs():
    """For each thread, four words each of whole numbers, floats, doubles, pairs of halves and pairs of bf16."""
    rng = np.random.default_rng(0)
    edges = [0, 1, 2, 31, 32, 255, *(2**bits + step for bits in (15, 16, 31, 32, 63) for step in (-1, 0)), 2**64 - 1]
    special = [0, 1, 0.5, 1.5, 2.5, 65504, 65520, 2.0**31, 2.0**63, 1e-7, 1e-40, 1e-310, 3e38, 1e308, np.inf, np.nan]
    columns = []
    for name in ("uint64", "float32", "float64", "float16", "bfloat16"):
        shape = THREADS, 4, 8 // np.dtype(name).itemsize
        raw = rng.integers(2**64, size=shape[:2], dtype=np.uint64)
        if name == "uint64":
            mild, odd = (
                raw >> rng.integers(64, size=raw.shape, dtype=np.uint64),
                rng.choice(np.array(edges, "u8"), raw.shape),
            )
        else:
            with np.errstate(over="ignore"):
                values = rng.normal(0, 5, shape), rng.choice(special, shape) * rng.choice([-1, 1], shape)
                mild, odd = (x.astype(name).view("u8")[..., 0] for x in values)
        columns.append(
            np.choose(rng.integers(3, size=(THREADS, 1)) + (rng.random(raw.shape) < 0.2), [raw, mild, odd, raw])
        )
    return np.concatenate(columns, axis=1)


def on_the_virtual_gpu(code, number, steps, words):
    device = Device(code)
    execution = device.begin(Settings())
    given, out = (device.memory.allocate("", size) for size in (words.nbytes, 8 * THREADS * len(steps)))
    given.write(0, words.reshape(-1).view(np.uint8))
    device.launch(f"k{number}", LAUNCH, [array.base.to_bytes(8, "little") for array in (given, out)])
    assert [(i.kind.name, i.detail, i.act.line) for i in execution.incidents] == []
    return out.data.view("u8").reshape(len(steps), THREADS)


def differing(step, ours, theirs):
    """The threads whose results differ. PTX leaves open which NaN comes out, so all NaNs count as one."""
    if not step.kind:
        return np.flatnonzero(ours != theirs)
    name = {"f32": "float32", "f64": "float64", "f16": "float16", "bf16": "bfloat16"}[step.kind.removesuffix("x2")]
    size = np.dtype(name).itemsize
    a, b = (x.view(name).reshape(THREADS, -1) for x in (ours, theirs))
    with np.errstate(all="ignore"):
        x, y = a.astype("f8"), b.astype("f8")
        same = (a.view(f"u{size}") == b.view(f"u{size}")) | (np.isnan(x) & np.isnan(y))
    return np.flatnonzero(~same.all(axis=1))
