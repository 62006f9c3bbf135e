"""A decorator for kernels whose inner loops hand many arrays to helpers."""

from rulewise.kernels.jit import F, kernel


def lean_kernel(function: F) -> F:
    """A kernel that makes no array, and so counts no references: atomic updates that can be most of its time."""
    compiled = kernel(function)
    getattr(compiled, "targetoptions", {})["_nrt"] = False  # there are no options with the JIT off
    return compiled
