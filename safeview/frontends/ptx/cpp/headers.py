"""The headers that C++ could include, since NVRTC does not say which it has read."""

import functools
import os
import re
from collections.abc import Sequence

from ....cache.keys import Uncacheable, key_of

LIBRARY_HEADER = re.compile(r"/(cupy/_core|nvidia/[^/]+|cuda[^/]*|targets/[^/]+|usr)/include/")
_INCLUDE = re.compile(r"""#\s*include\s*[<"](\w[\w/]*(?:\.\w+)?)[>"]""")
# These reach files in other ways, or differ in each compilation.
_UNKNOWABLE = re.compile(r"include|embed|pch|options-file|__(DATE|TIME|TIMESTAMP)__")


def installed_headers(source: str, options: Sequence[str]) -> list[str]:
    """Keys for all that the source can include. Raises `Uncacheable` if any may be the user's."""
    folders = [option[2:] for option in options if option.startswith("-I")]
    others = [option for option in options if not option.startswith("-I")]
    if _UNKNOWABLE.search(" ".join([_INCLUDE.sub("", source), *others])):
        raise Uncacheable("it may read any file")
    if not (names := _INCLUDE.findall(source)):
        return []
    # NVRTC looks in the working folder too.
    if any(map(os.path.exists, names)) or not all(LIBRARY_HEADER.search(f"{f}/") for f in folders):
        raise Uncacheable("it may include a header of the user's")
    return [_key_of_folder(os.path.abspath(folder)) for folder in folders]


@functools.cache
def _key_of_folder(top: str) -> str:
    walk = os.walk(top, followlinks=True)
    files = sorted(os.path.join(folder, name) for folder, _, names in walk for name in names)
    try:
        found = zip(files, map(os.stat, files), strict=True)
        return key_of([(file, status.st_size, status.st_mtime_ns) for file, status in found])
    except OSError as error:
        raise Uncacheable(f"{top} cannot be read") from error
