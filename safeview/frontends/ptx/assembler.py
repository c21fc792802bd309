"""PTX to machine code."""

import re

from ...cache import versions
from ...ptx import images


def version() -> object:
    return versions.of_package("cuda.core"), versions.of_cuda_library("nvJitLink")


def assemble(ptx: str, compute_capability: tuple[int, int]) -> bytes:
    from cuda.core import Linker, LinkerOptions, ObjectCode

    architecture = "sm_{}{}".format(*compute_capability)
    # PTX for `sm_90a` uses what only that very architecture has.
    if special := re.search(rf"^\.target ({architecture}[af])", ptx, re.MULTILINE):
        architecture = special[1]
    code = ptx.encode()
    linker = Linker(ObjectCode.from_ptx(code), options=LinkerOptions(arch=architecture))
    return images.with_ptx(bytes(linker.link("cubin").code), [code])
