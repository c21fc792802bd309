"""Gets PTX to the driver. The compilers give it only cubins, so each carries its PTX at its end."""

import functools
from collections.abc import Callable
from typing import Any

from cuda.core import Linker, ObjectCode

from ...libraries import patching
from ...ptx.images import with_ptx


def attach_ptx(target: patching.Target) -> Callable[..., object]:
    """Replaces the method with which a compiler's linker makes a cubin."""

    @functools.wraps(target.plain)
    def complete(linker: Any) -> ObjectCode:
        cubin = target.plain(linker)
        return ObjectCode.from_cubin(with_ptx(bytes(cubin.code), ptx_of(linker)))

    return complete


def ptx_of(linker: Any) -> list[bytes]:
    """A linker's inputs as PTX. Those for LTO become one module, and machine code is left out."""
    texts = [_bytes_of(each) for each in linker._object_codes if each.code_type == "ptx"]
    if optimised := [each for each in linker._object_codes if each.code_type == "ltoir"]:
        options = linker._get_linker_options(ptx=True)
        options.lineinfo = not options.debug
        texts.append(Linker(*optimised, options=options).link("ptx").code)
    return texts


def _bytes_of(code: ObjectCode) -> bytes:
    return code.code.encode() if isinstance(code.code, str) else bytes(code.code)
