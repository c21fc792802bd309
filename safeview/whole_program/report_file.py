"""The file of a JSON or SARIF report. A reader finds it whole, whenever the run is killed."""

import contextlib
import errno
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from ..core.wording import say
from ..report import json_report, sarif
from ..report.summary import Findings

Name = str | os.PathLike[str] | None

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")
_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}
_DESCRIPTOR_FOLDERS = ("/dev/fd", "/proc/self/fd")
# The file is writable, but its folder is not, or it is mounted into a container by itself.
_CANNOT_REPLACE = (errno.EACCES, errno.EBUSY, errno.EPERM, errno.EROFS)


class ReportFile:
    """Where a report goes. Any failure raises a ValueError that names the file."""

    def __init__(self, pattern: str, title: str, dumps: Callable[[Findings], str]) -> None:
        self._dumps = dumps
        if pattern == "-":
            raise ValueError(f"the {title} report needs a file: standard output is the program's")
        rank = next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), "0")
        self._name = pattern.replace("{rank}", rank).replace("{pid}", str(os.getpid()))
        path = os.path.abspath(self._name)
        if path.endswith(".py"):
            raise ValueError(f"the {title} report would overwrite the Python file {pattern!r}")
        is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
        folder, name = os.path.split(path)
        is_numbered = folder in _DESCRIPTOR_FOLDERS and name.isdecimal()
        self._descriptor = int(name) if is_numbered else _STANDARD_STREAMS.get(path)
        # A pipe, a device or a stream that others write to can only be written once.
        self.is_stream = is_special or self._descriptor is not None
        self.path = Path(path if self.is_stream else os.path.realpath(path))
        if self._descriptor is None and os.path.exists(path) and not os.access(path, os.W_OK):
            raise self._refusal(os.strerror(errno.EACCES))

    def write(self, findings: Findings) -> None:
        text = self._dumps(findings)
        try:
            if self._descriptor is not None:  # Opening it anew would wipe a redirected log.
                with open(self._descriptor, "w", encoding="utf-8", closefd=False) as stream:
                    stream.write(text)
            elif self.is_stream or not self._replace(text):
                self.path.write_text(text, "utf-8")
        except OSError as error:
            raise self._refusal(error.strerror) from None

    def remove(self) -> None:
        """Deletes a report that is out of date, and could be taken for a clean one."""
        if not self.is_stream:
            with contextlib.suppress(OSError):
                self.path.unlink()

    def _replace(self, text: str) -> bool:
        draft = self.path.with_name(f".safeview-{os.urandom(8).hex()}")
        try:
            draft.write_text(text, "utf-8")
            if self.path.is_file():
                shutil.copymode(self.path, draft)
            draft.replace(self.path)
        except OSError as error:
            with contextlib.suppress(OSError):
                draft.unlink()
            if error.errno not in _CANNOT_REPLACE:
                raise
            return False
        return True

    def _refusal(self, cause: str | None) -> ValueError:
        return ValueError(f"cannot write the report to {self._name!r}: {cause}")


def files_for(json_path: Name, sarif_path: Name) -> list[ReportFile]:
    forms = (json_path, "JSON", json_report.dumps), (sarif_path, "SARIF", sarif.dumps)
    files = [ReportFile(os.fspath(name), *rest) for name, *rest in forms if name is not None]  # type: ignore[arg-type]
    if len({each.path for each in files}) < len(files):
        raise ValueError(f"the JSON and SARIF reports cannot both go to {str(files[0].path)!r}")
    return files


def write_all(files: Sequence[ReportFile], findings: Findings) -> bool:
    """Returns whether it could."""
    are_written = True
    for file in files:
        try:
            file.write(findings)
        except ValueError as error:
            file.remove()
            say(f"safeview: {error}")
            are_written = False
    return are_written
