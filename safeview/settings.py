"""Environment variables, each read once, at first use."""

import functools
import os

# Describes the whole-program run that a process belongs to. Only safeview sets it.
RUN_VARIABLE = "SAFEVIEW_RUN"


@functools.cache
def checks_enabled() -> bool:
    return _choice("SAFEVIEW", "on", "off") != "off"


@functools.cache
def requested_backend() -> str | None:
    return _choice("SAFEVIEW_BACKEND", "cuda", "cpu", "simulator")


@functools.cache
def requested_compiler() -> str | None:
    return _choice("SAFEVIEW_COMPILER", "numba-cuda", "numba-cuda-mlir")


def _choice(variable: str, *allowed: str) -> str | None:
    value = os.environ.get(variable, "").strip().lower()
    if value and value not in allowed:
        raise ValueError(f"{variable} must be one of {', '.join(allowed)}, not {value!r}")
    return value or None
