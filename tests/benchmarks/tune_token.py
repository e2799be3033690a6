"""Choose the numbers in kernels/llama/tuning.h for this card. It prints them, and changes no file.

The kernels of a token overlap, so none can be tuned alone. Each trial times a whole token in a CUDA graph, with one
kernel's choice changed, and the best choice stays for the next kernel's trials.
"""

import argparse
import dataclasses
import itertools
import os

import torch

from bytes_in_flight.compiler.parse.source import Source
from bytes_in_flight.llama import arrays, weights
from bytes_in_flight.llama.on_card import RealCard
from bytes_in_flight.llama.programs import StepProgram
from bytes_in_flight.llama.run import in_turn
from bytes_in_flight.llama.shape import KERNELS, NAMED_SHAPES
from bytes_in_flight.speed.live.timer import captured, timer
from bytes_in_flight.system.progress import in_parallel

# Each has the fields of a Tuning, or of an AttentionTuning.
PRODUCTS = list(itertools.product((1, 2, 4), (4, 8, 16, 32)))
ATTENTIONS = list(itertools.product((1, 2, 4), (256,), (4, 8), (128, 256)))
PASSES, TOKENS = 2, 3


class Trials:
    """Build n gives every kernel its choice n. A token takes each kernel from any build, or from today's: None."""

    def __init__(self, shape):
        self.shape = shape
        self.choices = dict.fromkeys(shape.matrices, PRODUCTS) | {"attention": ATTENTIONS}
        numbers = [None, *range(max(len(PRODUCTS), len(ATTENTIONS)))]
        builds = [lambda number=number: self._build(number) for number in numbers]
        self._cards = dict(zip(numbers, in_parallel("Compiling", builds, os.cpu_count()), strict=True))
        device = torch.device("cuda")
        bf16 = weights.random(dataclasses.replace(shape, weight_bits=16), 0, device)
        self._launches = arrays.of_a_token(shape, weights.quantized(shape, bf16) if shape.weight_bits == 4 else bf16)

    def _build(self, number):
        text = '#include "llama/tuning.h"\n'
        for kernel, choices in self.choices.items() if number is not None else ():
            name, fields = f"{kernel.upper()}_TUNING", ", ".join(map(str, choices[number % len(choices)]))
            text += f"constexpr decltype({name}) TRIAL_{name}{{{fields}}};\n#define {name} TRIAL_{name}\n"
        text += "".join(f'#include "llama/{kernel}.cu"\n' for kernel in KERNELS)
        return RealCard(dict.fromkeys(KERNELS, StepProgram(Source(text, "trial.cu"), KERNELS, self.shape)))

    def us(self, chosen, contexts):
        """A token's time at each context. `chosen` has the choices that differ from today's, by kernel."""
        numbers = {kernel: self.choices[kernel].index(choice) for kernel, choice in chosen.items()}
        token = in_turn(*(self._cards[numbers.get(launch[0])].bind([launch]) for launch in self._launches))
        position, first = self._launches[0][1]["position"], torch.zeros(1, dtype=torch.int32, device="cuda")
        repeat = in_turn(lambda: position.copy_(first), token)
        repeat()  # This loads the kernels, which a capture must not do.
        graph, times = captured(repeat), []
        for context in contexts:
            first.fill_(context - 1)
            times.append(timer().quickly(in_turn(*[graph] * TOKENS)) / TOKENS)
        return times

    def descend(self, contexts):
        chosen = {}
        for _, (kernel, choices) in itertools.product(range(PASSES), self.choices.items()):
            times = {choice: self.us(chosen | {kernel: choice}, contexts) for choice in choices}
            ranked = sorted(times, key=lambda choice: torch.tensor(times[choice]).log().sum())
            chosen[kernel] = ranked[0]
            print(f"{kernel:14}", *(f"{one}: {'/'.join(f'{us:.0f}' for us in times[one])} µs " for one in ranked[:4]))
        return chosen


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=NAMED_SHAPES, default="Llama-3.2-1B")
    parser.add_argument("--bits", type=int, choices=(16, 4), default=16)
    parser.add_argument("--contexts", type=int, nargs="+", default=[128, 4096])
    options = parser.parse_args()
    sizes = {"weight_bits": options.bits, "max_context": max(options.contexts)}
    trials = Trials(dataclasses.replace(NAMED_SHAPES[options.model], **sizes))
    for label, chosen in (("Today's", {}), ("The best found", trials.descend(options.contexts))):
        print(f"{label}: {[round(us) for us in trials.us(chosen, options.contexts)]} µs", chosen or "")
