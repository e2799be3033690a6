"""What is wrong with a kernel, or unwise in it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    kind: str
    message: str
    line: int | None = None
    file: str | None = None  # The header or further file that `line` is in. None for the main file.
    kernel: str | None = None

    def __str__(self) -> str:
        return f"[{self.kind}] {self.message}"
