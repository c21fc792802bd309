"""Describes a function and all that it reaches, for a key. It refuses what it does not know."""

import builtins
import enum
import os
import pkgutil
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ....cache.keys import Uncacheable, refuse
from ....libraries import compilers
from ..captures.bytecode import with_nested
from ..captures.closures import Capture, Closure, Group
from ..captures.plain_numba import is_dispatcher, is_numba_type
from .extensions import is_foreign, is_library_module

_CODE_FIELDS = (
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_flags", "co_exceptiontable"),
    *("co_name", "co_qualname", "co_filename", "co_firstlineno", "co_linetable"),
)
_DATA = (int, float, complex, str, bytes, tuple, np.generic, np.ndarray, np.dtype, enum.Enum)


class Description:
    """`functions` is for `key_of`, with this object to describe the values in it."""

    def __init__(self, root: Closure) -> None:
        closures = list(dict.fromkeys(each for each in root.walk() if isinstance(each, Closure)))
        self._numbers = {closure: number for number, closure in enumerate(closures)}
        codes = [code for closure in closures for code in with_nested(closure.code.code)]
        # A module can be passed around, so any of these may be taken from it.
        strings = (each for code in codes for each in code.co_consts if isinstance(each, str))
        self._names = sorted({*strings, *(name for code in codes for name in code.co_names)})
        self._modules: set[ModuleType] = set()
        self.functions = list(map(self._closure, closures))

    def __call__(self, value: object) -> object:
        if isinstance(value, ModuleType) and is_library_module(value.__name__):
            is_new = value not in self._modules
            self._modules.add(value)
            return "module", value.__name__, is_new and list(self._attributes(value))
        return describe(value)

    def _closure(self, closure: Closure) -> object:
        captures = [
            {path: self._capture(capture) for path, capture in by_path.items()}
            for by_path in (closure.defaults, closure.local_captures, closure.global_captures)
        ]
        code, captured = closure.code.code, {name for name, *_ in closure.global_captures}
        names = sorted({use.name for use in closure.code.uses if use.is_global} - captured)
        return (
            (code, os.path.abspath(code.co_filename), closure.name, closure.module, closure.bound),
            captures,
            {name: vars(builtins)[name] for name in names if name in vars(builtins)},
            None if closure.dispatcher is None else _options(closure.dispatcher),
        )

    def _capture(self, capture: Capture) -> object:
        if isinstance(capture, Closure):
            return "function", self._numbers[capture]
        if isinstance(capture, Group):
            return "group", capture.tuple_class, list(map(self._capture, capture.items))
        return capture

    def _attributes(self, module: ModuleType) -> Iterator[tuple[str, object]]:
        """The program can add to a library's module, or change a number in it."""
        for name in filter(vars(module).__contains__, self._names):
            value = vars(module)[name]
            if isinstance(value, ModuleType):
                # `np.core.sys`, say, is only there because a name happens to match.
                yield name, value if is_library_module(value.__name__) else value.__name__
            elif isinstance(value, _DATA) or is_dispatcher(value) or is_foreign(value):
                yield name, value
            else:
                yield name, describe(value) if is_numba_type(value) else _name_of(value)


def describe(value: Any) -> object:
    """Plainer values that say all that a compiler can learn from this one."""
    kind = type(value)
    if isinstance(value, CodeType):
        return "code", [getattr(value, name) for name in _CODE_FIELDS]
    if isinstance(value, np.dtype):
        return "dtype", _dtype(value)
    if kind is np.ndarray or (isinstance(value, np.generic) and not is_foreign(kind)):
        flags = value.flags.c_contiguous, value.flags.f_contiguous, value.flags.aligned
        return kind, value.dtype, value.shape, value.strides, flags, value.tobytes()
    if isinstance(value, enum.Enum):
        return kind, value.name, value.value
    if isinstance(value, tuple):
        return kind, tuple(value)
    if isinstance(value, slice | range):
        return kind, value.start, value.stop, value.step
    if value is Ellipsis:
        return "..."
    if isinstance(value, AttributeError | NameError):  # It stands for a name that has no value.
        return kind, str(value)
    if is_numba_type(value):
        return kind, value.name, value.key
    if not is_foreign(value) and _is_known_by_name(value):
        return "library", _name_of(value)
    return _users_class(value) if isinstance(value, type) else refuse(value)


def _dtype(dtype: np.dtype) -> object:
    if dtype.hasobject or dtype.metadata:
        refuse(dtype)
    fields = {name: tuple(field) for name, field in (dtype.fields or {}).items()}
    return dtype.str, dtype.type, dtype.isalignedstruct, dtype.subdtype, fields


def _users_class(kind: Any) -> object:
    """Numba takes only the names and values of these classes, and compiles none of their code."""
    names = [_name_of(base) for base in kind.__mro__]
    if hasattr(kind, "_numba_type_"):
        refuse(kind)
    if issubclass(kind, enum.Enum):
        return names, {name: member.value for name, member in kind.__members__.items()}
    if issubclass(kind, tuple) and isinstance(kind.__new__, FunctionType):
        new = kind.__new__  # Its signature says how a call fills the fields.
        parameters = new.__code__.co_varnames[: new.__code__.co_argcount]
        return names, getattr(kind, "_fields", None), parameters, new.__defaults__
    if issubclass(kind, BaseException):
        return names
    raise Uncacheable(f"it depends on the class {kind.__name__}")


def _name_of(value: object) -> tuple[str, str]:
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
    return str(getattr(value, "__module__", None) or type(value).__module__), str(name)


def _is_known_by_name(value: object) -> bool:
    """An object that the program has made of a library's class, such as a cfunc, is not."""
    try:
        return pkgutil.resolve_name(":".join(_name_of(value))) is value and not is_dispatcher(value)
    except (AttributeError, ImportError, ValueError):
        return value is type(None)


def _options(dispatcher: Any) -> object:
    options = dict(sorted(dispatcher.targetoptions.items()))
    if options.get("link"):
        raise Uncacheable("it is linked with files")
    if any(value for name, value in options.items() if name.startswith(("dump", "print_"))):
        raise Uncacheable("it asks to see the compiler at work")
    declared = () if dispatcher._can_compile else dispatcher.nopython_signatures
    signatures = [(each.return_type, *each.args) for each in declared]
    heeds_annotations = compilers.of_dispatcher(dispatcher) == compilers.MLIR
    annotations = dispatcher.py_func.__annotations__ if heeds_annotations else None
    # It is the same as `signatures`, in whichever form the user wrote it.
    options.pop("signature", None)
    return options, dict(getattr(dispatcher, "locals", None) or {}), signatures, annotations
