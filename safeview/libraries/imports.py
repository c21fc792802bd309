"""Waits for the program to import a module, so that it still decides when and how."""

import importlib.util
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[], None]


def after_import(name: str, callback: Callback) -> None:
    if name in sys.modules:
        callback()
    else:
        _watcher.after[name].append(callback)
        _put_watcher_first()


def before_import(name: str, callback: Callback) -> None:
    """Calls back just before the module's own code runs, unless that has happened already."""
    if name not in sys.modules:
        _watcher.before[name].append(callback)
        _put_watcher_first()


def _put_watcher_first() -> None:
    sys.meta_path[:] = [_watcher, *(each for each in sys.meta_path if each is not _watcher)]


class _Watcher:
    """There is only one. Each of several would ask all the others for a module that is not
    installed, in every order."""

    def __init__(self) -> None:
        self.before: defaultdict[str, list[Callback]] = defaultdict(list)
        self.after: defaultdict[str, list[Callback]] = defaultdict(list)
        self._searching = threading.local()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        searching = vars(self._searching)
        if name in searching or not (self.before.get(name) or self.after.get(name)):
            return None
        searching[name] = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            del searching[name]
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_call(module: ModuleType) -> None:
            is_awaited = module.__name__ == name  # Asked first, since cuda.core renames itself.
            if is_awaited:
                _call_each(self.before[name])
            execute(module)
            if is_awaited:
                _call_each(self.after[name])

        spec.loader.exec_module = execute_and_call
        return spec


def _call_each(callbacks: list[Callback]) -> None:
    while callbacks:
        # If it fails, so does the import, and the next one must call it again.
        callbacks[0]()
        del callbacks[0]


_watcher = _Watcher()
