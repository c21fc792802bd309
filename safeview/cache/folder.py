"""The files of the cache. Any process may write or delete any of them at any time, without locks.

An entry appears whole, by a rename. Whatever the disk refuses is only a miss.
"""

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import codec

MOST_BYTES = 512 << 20
# A key's first digit picks a subfolder. Each has an equal share of the room, so that a write has
# to look through only one of them.
_SUBFOLDERS = "0123456789abcdef"
# No other file is ever deleted, since the user may have named a folder that holds their own.
_OURS = re.compile(r"[0-9a-f]{40}.*\.(safeview|partial)")
_SUFFIX = ".safeview"
_CHECKSUM_BYTES = 32


class Folder:
    """An entry's name starts with a key from `key_of`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self, key: str) -> list[str]:
        """Those of the entries that start with this key."""
        files = _listing(self.path / key[0])
        found = (file for file in files if file.startswith(key) and file.endswith(_SUFFIX))
        return sorted(file.removesuffix(_SUFFIX) for file in found)

    def read(self, name: str) -> Any:
        """Returns None if the entry is missing or damaged."""
        file = self._file(name)
        try:
            content = file.read_bytes()
        except OSError:
            return None
        checksum, data = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(name, data):
            _delete(file)
            return None
        with contextlib.suppress(OSError):
            os.utime(file)  # Entries that are in use are the last to go.
        return codec.decode(data)

    def write(self, name: str, value: object) -> None:
        data, file = codec.encode(value), self._file(name)
        content, share = _checksum(name, data) + data, MOST_BYTES // len(_SUBFOLDERS)
        if len(content) > share:
            return
        with contextlib.suppress(OSError):
            # Entries are code that will be run, so only the user may write them.
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            file.parent.mkdir(0o700, exist_ok=True)
            descriptor, partial = tempfile.mkstemp(".partial", name, file.parent)
            try:
                with open(descriptor, "wb") as stream:
                    stream.write(content)
                os.replace(partial, file)
            except BaseException:
                _delete(Path(partial))
                raise
            _trim(file.parent, share)

    def sizes(self) -> list[int]:
        """The size of each entry, in bytes."""
        return [size for digit in _SUBFOLDERS for _, size, _ in _entries(self.path / digit)]

    def _file(self, name: str) -> Path:
        return self.path / name[0] / f"{name}{_SUFFIX}"


def _checksum(name: str, data: bytes) -> bytes:
    """It covers the name too, so that no entry can pass for another."""
    return hashlib.sha256(f"{name}\n".encode() + data).digest()


def _trim(subfolder: Path, room: int) -> None:
    for _, size, file in sorted(_entries(subfolder), reverse=True):
        if (room := room - size) < 0:
            _delete(file)


def _entries(subfolder: Path) -> Iterator[tuple[int, int, Path]]:
    """When each was last used, its size and its path. A killed writer's leavings count too."""
    for name in filter(_OURS.fullmatch, _listing(subfolder)):
        with contextlib.suppress(OSError):
            status = (file := subfolder / name).stat()
            yield status.st_mtime_ns, status.st_size, file


def _listing(subfolder: Path) -> list[str]:
    try:
        return os.listdir(subfolder)
    except OSError:
        return []


def _delete(file: Path) -> None:
    with contextlib.suppress(OSError):
        file.unlink()
