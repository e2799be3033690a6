"""The parts of a log, each with its own reader. logs/reader.py puts them together."""

from ...system.language import Words


class NotUnderstood(Exception):
    """A row or a shape cannot be read. The reason is worded to follow "because"."""

    def __init__(self, reason: Words) -> None:
        super().__init__(reason)
        self.reason = reason
