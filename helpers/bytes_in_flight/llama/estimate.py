"""Estimate the time of a token's kernels on a card that is not here. docs/llama.md compares it with measurements."""

import dataclasses
import functools
import math

from ..catalog.architectures import HOPPER
from ..catalog.cards import Card
from ..speed.programs.estimator import ProgramEstimator
from .cases import CaseMaker
from .on_virtual import VirtualCard
from .programs import StepProgram
from .shape import LlamaShape

# Fitted to tokens on the H100 and the H200. What a launch costs beyond its bytes, in a CUDA graph:
_OVERLAPPED_US = 1.0  # With programmatic dependent launch and early loads.
_WAITING_US = 1.6  # With programmatic dependent launch alone.
_ORDINARY_US = 2.2
_ATTENTION_US = 0.6  # More for attention, whose few blocks take several steps in turn.
_ONE_BLOCKS_CONTEXT, _MERGING_US = 128, 0.9  # A longer context is shared among blocks, whose results must be merged.
_CYCLES_PER_TOKEN = 0.8  # Attention's, for each token of the context, while every block has an SM to itself.
_CYCLES_PER_KEY_ELEMENT = 0.05  # One SM's, for each element of a key that a query meets, once blocks must share SMs.
_INT4_US = 0.2  # More for a product in int4.
_INT4_WEIGHTS_PER_CYCLE = 37  # What one SM can unpack and multiply.
_PYTHON_US = 5.0  # What Python takes over a plain launch.


@dataclasses.dataclass(frozen=True)
class Launching:
    """How a model's kernels are launched."""

    graph: bool = True
    pdl: bool = True
    early_loads: bool = True


def _launch_us(card: Card, launching: Launching) -> float:
    if not launching.pdl or card.arch < HOPPER:
        return _ORDINARY_US
    return _OVERLAPPED_US if launching.early_loads else _WAITING_US


def _bytes_us(shape: LlamaShape, kernel: str, context: int, card: Card) -> float:
    return shape.bytes_of(kernel, context) / card.ceiling_gb_per_s / 1e3


def _partly_overlapped(bytes_us: float, arithmetic_us: float) -> float:
    """More than the longer of the two, and less than their sum."""
    return math.hypot(bytes_us, arithmetic_us)


def _attention_us(shape: LlamaShape, context: int, card: Card, bytes_us: float) -> float:
    if context <= _ONE_BLOCKS_CONTEXT:
        return _ATTENTION_US + bytes_us
    cycles = max(_CYCLES_PER_TOKEN, _CYCLES_PER_KEY_ELEMENT * shape.heads * shape.head_dim / card.sms)
    return _ATTENTION_US + _MERGING_US + _partly_overlapped(bytes_us, context * cycles / card.clock_mhz)


def of_ours(shape: LlamaShape, kernel: str, context: int, card: Card, launching: Launching) -> float:
    """The µs of one launch of the course's kernel: its bytes at the card's ceiling, and a fixed cost."""
    launch_us, bytes_us = _launch_us(card, launching), _bytes_us(shape, kernel, context, card)
    if kernel == "attention":
        return launch_us + _attention_us(shape, context, card, bytes_us)
    if shape.weight_bits == 4 and kernel in shape.matrices:
        unpacking_us = math.prod(shape.matrices[kernel]) / (_INT4_WEIGHTS_PER_CYCLE * card.sms * card.clock_mhz)
        return launch_us + _INT4_US + _partly_overlapped(bytes_us, unpacking_us)
    return launch_us + bytes_us


@functools.lru_cache(maxsize=64)
def _profiled(program: StepProgram, kernel: str, context: int, card: Card) -> tuple[float, bool]:
    """The profiler's µs for one call of a launch function, and whether that uses programmatic dependent launch."""
    virtual, estimator = VirtualCard({kernel: program}, card=card), ProgramEstimator(card, is_python=False)
    runtime = virtual.runtime_of(kernel)
    runtime.timeline.estimator = estimator
    virtual.bind([(kernel, CaseMaker(program.shape, kernel).typical(context))])()
    cases = (case for family in estimator.kernels.families.values() for case in family.sampled)
    return sum(case.count * case.in_a_stream(estimator.hardware, cold=1).us for case in cases), runtime.has_used_pdl


def of_replacement(program: StepProgram, ours: StepProgram, context: int, card: Card, launching: Launching) -> float:
    """The µs of the course's kernel, and as many more as the profiler gives this one over that."""
    (kernel,), shape = program.kernels, program.shape
    (own_us, uses_pdl), (our_us, _) = (_profiled(one, kernel, context, card) for one in (program, ours))
    launching = dataclasses.replace(launching, pdl=uses_pdl)
    fastest = _launch_us(card, launching) + _bytes_us(shape, kernel, context, card)
    return max(fastest, of_ours(shape, kernel, context, card, launching) + own_us - our_us)


def of_a_token(kernels_us: float, shape: LlamaShape, launching: Launching) -> float:
    return kernels_us if launching.graph else max(kernels_us, _PYTHON_US * len(list(shape.launches())))
