"""Measure the tables behind this GPU's approximate instructions, and write them for the virtual GPU.

python tests/benchmarks/measure_approximations.py helpers/bytes_in_flight/devices/virtual/engine/measured_tables.h

engine/approximate.h describes the hardware. Here every argument of each table is tried, and for each of its segments
this finds the three coefficients that give the card's results exactly. It fails if there are none.
"""

import itertools
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from card_program import built

INSTRUCTIONS = ("rcp", "rsqrt", "sqrt", "ex2", "lg2", "sin", "tanh")
PROGRAM = r"""
#include <cstdio>
#define CASE(number, text) if (op == number) asm(text " %0, %0;" : "+f"(x[i]));
__global__ void apply(int op, float* x, int count) {
  int i = blockIdx.x * 256 + threadIdx.x;
  if (i >= count) return;
  CASE(0, "rcp.approx.ftz.f32") CASE(1, "rsqrt.approx.ftz.f32") CASE(2, "sqrt.approx.ftz.f32")
  CASE(3, "ex2.approx.ftz.f32") CASE(4, "lg2.approx.ftz.f32") CASE(5, "sin.approx.ftz.f32") CASE(6, "tanh.approx.f32")
}
int main() {
  static float host[1 << 24];
  float* x;
  cudaDeviceProp device;
  if (cudaGetDeviceProperties(&device, 0) || cudaMalloc(&x, sizeof host)) return 1;
  puts(device.name), fflush(stdout);
  for (int job[2]; fread(job, sizeof job, 1, stdin) && fread(host, 4, job[1], stdin); fflush(stdout)) {
    cudaMemcpy(x, host, 4 * job[1], cudaMemcpyHostToDevice);
    apply<<<(job[1] + 255) / 256, 256>>>(job[0], x, job[1]);
    if (cudaMemcpy(host, x, 4 * job[1], cudaMemcpyDeviceToHost)) return 1;
    fwrite(host, 4, job[1], stdout);
  }
}
"""
OFFSET_BITS, UNIT = 17, 2.0**-24
TANH_SEGMENT_BITS = dict(zip(range(-8, 3), (0, 0, 0, 1, 1, 2, 2, 2, 3, 4, 3), strict=True))  # For each exponent.
TURNS_IN_A_RADIAN = float(np.float32(1 / (2 * np.pi)))

Measure = Callable[[str, np.ndarray], np.ndarray]
Row = tuple[float, int, int]


def truncated_squares() -> np.ndarray:
    offsets, squares = np.arange(2**OFFSET_BITS), 0
    for bit in range(OFFSET_BITS):
        partial_product = (offsets >> bit + 1 << 2 * bit + 2) + (1 << 2 * bit)
        squares += (offsets >> bit & 1) * (partial_product >> 19)
    return squares / 2**15


SQUARES = truncated_squares()


def fitted(offsets: np.ndarray, results: np.ndarray) -> Row:
    """A result is the quadratic rounded down, so each one bounds the constant term from both sides."""
    terms = np.stack([np.ones(len(offsets)), offsets / 2**OFFSET_BITS, SQUARES[offsets]], axis=1)
    low, step = results.astype("f8") / UNIT, np.spacing(results).astype("f8") / UNIT
    _, linear, square = np.rint(np.linalg.lstsq(terms[::7], (low + step / 2)[::7], rcond=None)[0]).astype(int).tolist()
    for more_linear, more_square in itertools.product((0, 1, -1, 2, -2, 3, -3), repeat=2):
        rest = low - terms[:, 1:] @ (linear + more_linear, square + more_square)
        if rest.max() < (rest + step).min():
            return float(rest.max()), linear + more_linear, square + more_square
    raise SystemExit("No quadratic gives this GPU's results.")


def table(places: np.ndarray, results: np.ndarray) -> list[Row]:
    """Each place is a segment's number and then an offset in it. They are in order."""
    edges = np.flatnonzero(np.diff(places >> OFFSET_BITS)) + 1
    with ThreadPoolExecutor() as pool:
        return list(pool.map(fitted, np.split(places % 2**OFFSET_BITS, edges), np.split(results, edges)))


def tables(measure: Measure) -> Iterator[tuple[str, list[Row]]]:
    def above(exponent: int, fractions: np.ndarray) -> np.ndarray:
        return (fractions + (127 + exponent << 23)).astype("u4").view("f4")

    # A power of two is a special case in the hardware, so it is left out.
    binade, two_binades = np.arange(1, 2**23), np.arange(1, 2**24)
    yield "RCP", table(binade << 1, measure("rcp", above(0, binade)))
    yield "RSQRT", table(two_binades, measure("rsqrt", above(0, two_binades)))
    yield "SQRT", table(two_binades, measure("sqrt", above(0, two_binades)))
    yield "EX2", table(binade, measure("ex2", above(0, binade)) / np.float32(2))
    yield "LG2", table(binade, measure("lg2", above(0, binade)))
    angles = ((binade + 0.5) / 2**25 / TURNS_IN_A_RADIAN).astype("f4")
    quarter_turns = (angles.astype("f8") * TURNS_IN_A_RADIAN * 2**25).astype(int)
    yield "SIN", table(quarter_turns, measure("sin", angles))
    rows = []
    for exponent, bits in TANH_SEGMENT_BITS.items():
        places = np.arange(2 ** (OFFSET_BITS + bits))
        rows += table(places, measure("tanh", above(exponent, places << 6 - bits)))
    yield "TANH", rows


def header(gpu: str, measure: Measure) -> str:
    lines = [f"// Measured on an {gpu} by tests/benchmarks/measure_approximations.py. Do not edit.", "#pragma once"]
    lines += ["", "struct Quadratic { double constant, linear, square; };  // In units of 2^-24."]
    for name, rows in tables(measure):
        cells = ["{{{!r}, {}, {}}},".format(*row) for row in rows]
        lines += ["", f"constexpr Quadratic {name}_TABLE[] = {{"]
        lines += ["    " + " ".join(cells[at : at + 3]) for at in range(0, len(cells), 3)]
        lines.append("};")
    return "\n".join(lines) + "\n"


def main(path: Path) -> None:
    with built(PROGRAM) as program, subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as card:

        def measure(name: str, arguments: np.ndarray) -> np.ndarray:
            card.stdin.write(np.array([INSTRUCTIONS.index(name), len(arguments)], "i4").tobytes() + arguments.tobytes())
            card.stdin.flush()
            return np.frombuffer(card.stdout.read(arguments.nbytes), "f4")

        gpu = card.stdout.readline().decode().strip()
        if not gpu:
            raise SystemExit("This needs a GPU.")
        path.write_text(header(gpu, measure))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
