"""The software that makes code, as values for a key."""

import functools
import importlib
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

from ..core.settings import IMPORTED_AT
from .keys import Uncacheable, key_of

_INSTALLED = {"site-packages", "dist-packages"}


@functools.cache
def of_safeview() -> str:
    """Its source, since an editable install changes without a new version, and Python's."""
    return key_of((sys.version, platform.machine(), sys.flags.optimize, _source_of("safeview")))


def require_safeview_unchanged() -> None:
    """After an edit, this process may run a mixture of old and new modules, which no key names."""
    _unchanged_files("safeview")


@functools.cache
def of_package(name: str) -> tuple[str, str | None]:
    """Imports it. A package that runs from a checkout is known by its source too."""
    module = importlib.import_module(name)
    is_installed = _INSTALLED.intersection(Path(module.__path__[0]).parts)
    return module.__version__, None if is_installed else _source_of(name)


@functools.cache
def of_cuda_library(name: str) -> tuple[str, int, int] | None:
    """Its file, size and date. Its own version number leaves out the patch level."""
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        file = os.path.realpath(load_nvidia_dynamic_lib(name).abs_path)
    except DynamicLibNotFoundError:
        return None
    status = _status_if_unchanged(Path(file))
    return file, status.st_size, status.st_mtime_ns


def _source_of(package: str) -> str:
    files = _unchanged_files(package)
    try:
        return key_of([(str(file), file.read_bytes()) for file in files])
    except OSError as error:
        raise Uncacheable(f"the source of {package} cannot be read") from error


def _unchanged_files(package: str) -> list[Path]:
    files = sorted(_source_files(sys.modules[package].__path__[0]))
    if not files:
        raise Uncacheable(f"{package} has no source files")
    for file in files:
        _status_if_unchanged(file)
    return files


def _source_files(top: str) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [each for each in subfolders if each not in ("__pycache__", "tests")]
        # An editor's lock files start with a dot.
        sources = (name for name in names if name.endswith((".py", ".ptx")) and name[0] != ".")
        yield from (Path(folder, name) for name in sources)


def _status_if_unchanged(file: Path) -> os.stat_result:
    try:
        status = file.stat()
    except OSError as error:
        raise Uncacheable(f"{file} has gone") from error
    if status.st_ctime_ns > IMPORTED_AT:
        raise Uncacheable(f"{file} has changed since this process began")
    return status
