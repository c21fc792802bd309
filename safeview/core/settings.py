"""Environment variables, each read once, at first use, and the refusal of a bad choice."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

# Describes the whole-program run that a process belongs to. Only safeview sets it.
RUN_VARIABLE = "SAFEVIEW_RUN"
# The id of the test that pytest is running, and that of the process of `safeview run`.
TEST_VARIABLE, SUPERVISOR_VARIABLE = f"{RUN_VARIABLE}_TEST", f"{RUN_VARIABLE}_SUPERVISOR"

# The disk cache distrusts source files that have changed since.
IMPORTED_AT = time.time_ns()

# The names of the optional checks that are on.
Checks = frozenset[str]
NO_CHECKS: Checks = frozenset()

# What each variable held when it was first read. Compiled code depends on it, so it stays.
_chosen: dict[str, str | None] = {}


def is_main_program() -> bool:
    """Whether `safeview run` has started this very process."""
    return os.environ.get(SUPERVISOR_VARIABLE) == str(os.getppid())


def is_on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def checks_enabled() -> bool:
    return _choice("SAFEVIEW", "on", "off") != "off"


def requested_backend() -> str | None:
    return _choice("SAFEVIEW_BACKEND", "cuda", "virtual", "cpu", "simulator")


def request_backend(name: str) -> None:
    """For this process and its children, as if the user had asked for it."""
    os.environ["SAFEVIEW_BACKEND"] = _chosen["SAFEVIEW_BACKEND"] = name


def requested_compiler() -> str | None:
    return _choice("SAFEVIEW_COMPILER", "numba-cuda", "numba-cuda-mlir")


def cache_folder() -> Path | None:
    """Where builds are kept between processes; None if they are not."""
    if _choice("SAFEVIEW_CACHE", "on", "off") == "off":
        return None
    if "SAFEVIEW_CACHE_DIR" not in _chosen:
        given = os.path.expanduser(os.environ.get("SAFEVIEW_CACHE_DIR", ""))
        _chosen["SAFEVIEW_CACHE_DIR"] = os.path.abspath(given) if given else _default_cache()
    return Path(folder) if (folder := _chosen["SAFEVIEW_CACHE_DIR"]) else None


def _default_cache() -> str | None:
    """There is none for a user without a home folder."""
    places = (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache"))
    return next((os.path.join(each, "safeview") for each in places if os.path.isabs(each)), None)


def _choice(variable: str, *allowed: str) -> str | None:
    if variable not in _chosen:
        value = os.environ.get(variable, "").strip().lower()
        if value and value not in allowed:
            raise ValueError(f"{variable} must be one of {', '.join(allowed)}, not {value!r}")
        _chosen[variable] = value or None
    return _chosen[variable]


def require_one_of(value: object, known: Sequence[str], noun: str, where: str = "") -> None:
    if value not in known:
        import difflib  # Here, to keep `import safeview` light.

        close = difflib.get_close_matches(str(value), known, 1)
        advice = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
        raise ValueError(f"unknown {noun} {value!r}{where}; {advice}")


def uses_simulator() -> bool:
    """Whether ordinary kernels run on Numba's simulator. `for_each` then runs on the CPU."""
    return requested_backend() == "simulator" or os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"
