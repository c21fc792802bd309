"""Leads from the C++ that cupyx.jit generates back to the lines of its Python functions."""

import ast
import inspect
import threading
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

from ....libraries.patching import Target
from .program import Program

_MARK = "// safeview: "


class _State(threading.local):
    # What `transpile` last returned, and a way to make it run again.
    code: str = ""
    transpile_again: Callable[[], Any]
    # While it runs again: the functions that it is in, and the lines that it has marked.
    functions: list[FunctionType] | None = None
    lines: list[tuple[str, int]]


_state = _State()


def watch(target: Target) -> object:
    """Replaces the functions of the transpiler. Its own results stay as they are."""
    plain = target.plain

    def transpile(*args: object, **kwargs: object) -> object:
        result = plain(*args, **kwargs)
        _state.code, _state.transpile_again = result.code, lambda: plain(*args, **kwargs)
        return result

    def _transpile_func_obj(function: FunctionType, *args: object, **kwargs: object) -> object:
        functions = [] if _state.functions is None else _state.functions
        functions.append(function)
        try:
            return plain(function, *args, **kwargs)
        finally:
            functions.pop()

    def _transpile_stmt(statement: ast.stmt, *args: object, **kwargs: object) -> object:
        codes = plain(statement, *args, **kwargs)
        if not _state.functions:
            return codes
        function = _state.functions[-1]
        line = inspect.getsourcelines(function)[1] + getattr(statement, "lineno", 1) - 1
        _state.lines.append((function.__code__.co_filename, line))
        return [f"{_MARK}{len(_state.lines) - 1}", *codes]

    return locals()[target.name]


def add_lines(program: Program) -> bool:
    """Returns whether the program is the one that this thread has just transpiled."""
    code, _state.code = _state.code, ""
    if not code or not program.source.endswith(code):
        return False
    _state.functions, _state.lines = [], []
    try:
        with warnings.catch_warnings(action="ignore"):
            program.source = program.source.removesuffix(code) + _state.transpile_again().code
    finally:
        _state.functions = None
    program.fragments, program.lines, place = (), {}, None
    for number, line in enumerate(program.source.split("\n"), 1):
        if line.lstrip().startswith(_MARK):
            place = _state.lines[int(line.split()[-1])]
        elif not line.startswith(" "):  # A function starts or ends.
            place = None
        if place:
            program.lines[number] = place
    return True
