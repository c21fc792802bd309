"""Tells the history of the copies that the program makes through Numba and CuPy."""

import contextlib
import functools
import sys

from ..core.labels import is_library
from ..core.memory import describe, is_on_device
from ..libraries import patching
from ..libraries.patch_kinds import Job
from ..runtime import history


def follow(library: str) -> None:
    patching.install(library, Job.UPLOAD, _noting)


def _noting(target: patching.Target) -> object:
    is_method = isinstance(target.owner, type)

    @functools.wraps(plain := target.plain)
    def upload(*args: object, **kwargs: object) -> object:
        __tracebackhide__ = True
        result = plain(*args, **kwargs)
        # CuPy's functions copy nothing that is on the device, and its own code calls them often.
        if is_method or not is_library(sys._getframe(1).f_globals.get("__name__")):
            array, *rest = args if is_method else (result, *args)
            from_device = any(map(is_on_device, rest[:1]))
            if is_method or (rest and not from_device):
                with contextlib.suppress(TypeError):  # No kernel can take such an array.
                    history.note_copy(describe(array), from_device)
        return result

    return upload
