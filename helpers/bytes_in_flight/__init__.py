"""Bytes in Flight: a course on memory-bound CUDA kernels. __init__.pyi lists the whole public API.

Each name is imported on first use, so that the command line starts without pandas or torch, and so that
`make setup` can run its first check before anything is installed.
"""

from typing import Any

_SUBMODULES = ("ops", "grading")


def __getattr__(name: str) -> Any:
    import lazy_loader

    find, _, public = lazy_loader.attach_stub(__name__, __file__)
    if name == "__all__":
        return [one for one in public if one not in _SUBMODULES]
    if name in public:
        return globals().setdefault(name, find(name))
    if any(map(str.isdigit, name)):  # Every course kernel has its dtype in its name.
        from .devices import course_kernels

        if name in course_kernels.NAMES:
            return globals().setdefault(name, course_kernels.kernel(*course_kernels.NAMES[name]))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> "list[str]":  # Quoted, so that an old Python gets as far as being told that it is too old.
    from .devices import course_kernels

    return [*__getattr__("__all__"), *_SUBMODULES, *course_kernels.NAMES]
