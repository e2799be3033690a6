"""What can set a kernel's speed. The profiler, lesson 4's model and the log reader all choose from this list."""

import enum

from ..system.language import Message, later


class Bottleneck(enum.Enum):
    """Each has two public values, which the docs list and which must not change.

    `in_profile` is its value in a profile's `limit` and `limits`. `in_table` is its value in the `limit` of a
    prediction or of an explained log. Either is empty where that tool never names this bottleneck.
    """

    DRAM = later("DRAM bandwidth"), later("dram"), Message("moving the bytes to and from DRAM")
    LATENCY = later("latency"), later("in_flight"), Message("blocks waiting on their own loads, barriers and results")
    L2 = later("L2 requests"), later("l2"), Message("L2 serving lines and parts of lines")
    L1 = later("L1 and shared memory"), "", Message("wavefronts through an SM's banks")
    INSTRUCTIONS = later("instructions"), later("compute"), Message("an SM's schedulers and arithmetic")
    BLOCK_LAUNCHES = later("block launches"), later("blocks"), Message("starting the blocks")
    ATOMICS = later("atomics"), "", Message("atomics taking turns at one address")
    LAUNCH_OVERHEAD = later("launch overhead"), later("launch"), Message("starting and ending a kernel")
    UNKNOWN = "", "unknown", Message("something that the log does not show")

    def __init__(self, in_profile: str, in_table: str, meaning: Message) -> None:
        self.in_profile, self.in_table, self.meaning = in_profile, in_table, meaning

    @property
    def profile_name(self) -> Message:
        return Message(self.in_profile)

    @property
    def table_name(self) -> Message:
        return Message(self.in_table)
