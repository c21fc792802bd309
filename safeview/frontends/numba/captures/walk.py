"""Reads the present values of what a function captures."""

import enum
import functools
from collections.abc import Hashable, Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ....abi.arguments import View, holds_viewer
from ....core.memory import is_array, is_on_device
from ....core.wording import item_spellings
from . import algorithms
from .bytecode import Use, code_of
from .closures import Capture, Closure, Constant, Group, Path, Slot
from .plain_numba import PLAIN_RANDOM, is_dispatcher, is_library, is_overloaded

NUMBERS = (bool, int, float, complex, np.bool_, np.number, np.datetime64, np.timedelta64)
MISSING = object()

# Numba freezes what a jitted function captures when it first compiles it, and so do we. The
# values are kept under this attribute of its dispatcher.
_FIRST_VALUES = "_safeview_first_values"
# And under this one its closure, if no part of that can change.
_CLOSURE = "_safeview_closure"
_short_keys: dict[Hashable, object] = {}


class Captures:
    """Walks a function and those it calls. `values[slot.position]` is the value of a slot."""

    def __init__(self) -> None:
        self.values: list[object] = []
        self.spellings: list[str] = []
        self._seen: dict[object, Closure] = {}

    def closures(self) -> Iterable[Closure]:
        return self._seen.values()

    def closure(
        self, function: Any, bound: dict[str, object] | None = None, frozen: bool = False
    ) -> Closure:
        """With `frozen`, numbers and host arrays are constants, as they are to Numba."""
        dispatcher = None
        if is_dispatcher(function):
            dispatcher, function, frozen = function, function.py_func, True
            if not bound and (known := settled_closure(dispatcher)):
                return known
        identity = (dispatcher or function, *map(id, bound.values())) if bound else function
        if seen := self._seen.get(identity):
            return seen
        code = code_of(function.__code__)
        bound = bound or {}
        closure = Closure(code, function.__name__, function.__module__, dispatcher, tuple(bound))
        self._seen[identity] = closure
        key: list[Hashable] = [code, closure.name, closure.bound, _options(dispatcher)]
        part: Hashable
        for name, value in defaults(function).items():
            if name not in bound:
                is_frozen = frozen or isinstance(value, NUMBERS)
                closure.defaults[(name,)], part = self._capture(value, (name,), closure, is_frozen)
                key.append((name, part))
        remembered = None if dispatcher is None else vars(dispatcher).setdefault(_FIRST_VALUES, {})
        for use in code.uses:
            path, value = _look_up(function, bound, use, frozen)
            if remembered is not None and use.name not in bound and not holds_viewer(value):
                path, value = remembered.setdefault(use, (path, value))
            captures = closure.global_captures if use.is_global else closure.local_captures
            if value is MISSING or path in captures:
                continue
            if use.is_constant_array and isinstance(value, np.ndarray):
                value = np.array(value)
                captures[path], part = Constant(value), (value.dtype, value.shape, value.tobytes())
            else:
                captures[path], part = self._capture(value, path, closure, frozen)
            key.append((path, part))
        closure.key = _short_keys.setdefault(tuple(key), object())
        if dispatcher is not None and not bound and not closure.has_slots:
            vars(dispatcher)[_CLOSURE] = closure
        return closure

    def _capture(
        self, value: object, path: Path, parent: Closure, frozen: bool
    ) -> tuple[Capture, Hashable]:
        if _is_passed(value, frozen):
            parent.has_slots = True
            self.values.append(value)
            self.spellings.append(".".join(path))
            return Slot(len(self.values) - 1), Slot
        if isinstance(value, tuple) and value:
            named = zip(value, item_spellings(".".join(path), type(value), len(value)), strict=True)
            captures = (self._capture(item, (name,), parent, frozen) for item, name in named)
            items, keys = zip(*captures, strict=True)
            if not all(isinstance(item, Constant) for item in items):
                return Group(type(value), items), (type(value), keys)
        elif (unwrapped := unwrap(value)) is not None:
            callee = self.closure(*unwrapped, frozen=frozen)
            if callee.key is None:
                # Recursion. A function further up may yet turn out to have slots.
                parent.has_slots |= callee is not parent
                return callee, callee.code
            parent.has_slots |= callee.has_slots
            # Two calls of one function share slots, which two like functions do not.
            return callee, (callee.key, len(self.values))
        return Constant(value), _constant_key(value)


def settled_closure(dispatcher: object) -> Closure | None:
    """A jitted function's closure, if it has been walked and no part of it can change."""
    return dispatcher.__dict__.get(_CLOSURE)


def thaw(closure: Closure) -> None:
    """Forgets frozen values after a failed compilation, so that a corrected global is read."""
    for capture in closure.walk():
        if isinstance(capture, Closure) and capture.dispatcher is not None:
            forget_captures(capture.dispatcher)


def forget_captures(dispatcher: object) -> None:
    for attribute in (_FIRST_VALUES, _CLOSURE):
        vars(dispatcher).pop(attribute, None)


def unwrap(value: Any) -> tuple[Any, dict[str, object]] | None:
    """The user's function behind a callable and the parameters already bound, if there is one."""
    if isinstance(value, FunctionType):
        if algorithms.is_algorithm(value):
            sequential = algorithms.in_kernel(value)
            return None if sequential is None else (sequential, {})
        return None if is_library(value) or is_overloaded(value) else (value, {})
    if is_dispatcher(value):
        return value, {}
    if isinstance(value, MethodType):
        inner, args, keywords = value.__func__, (value.__self__,), {}
    elif isinstance(value, functools.partial):
        inner, args, keywords = value.func, value.args, value.keywords
    elif callable(value) and not isinstance(value, type) and not is_library(value):
        inner, args, keywords = type(value).__call__, (value,), {}
        if not isinstance(inner, FunctionType):
            return None
    else:
        return None
    if (unwrapped := unwrap(inner)) is None:
        return None
    function, bound = unwrapped
    free = [name for name in parameters(function) if name not in bound]
    if len(args) > len(free):
        return None
    return function, bound | dict(zip(free, args, strict=False)) | keywords


def parameters(function: Any) -> tuple[str, ...]:
    return code_of(getattr(function, "py_func", function).__code__).parameters


def defaults(function: Any) -> dict[str, object]:
    function = getattr(function, "py_func", function)
    values = function.__defaults__ or ()
    if not values:
        return function.__kwdefaults__ or {}
    names = parameters(function)[-len(values) :]
    return dict(zip(names, values, strict=False)) | (function.__kwdefaults__ or {})


def _is_passed(value: object, frozen: bool) -> bool:
    if isinstance(value, View):
        return True
    if isinstance(value, NUMBERS):
        return not frozen and not isinstance(value, enum.Enum)
    return is_array(value) and (not frozen or is_on_device(value))


def _look_up(
    function: FunctionType, bound: dict[str, object], use: Use, frozen: bool
) -> tuple[Path, object]:
    """Follows a name through modules and objects, up to the value that the kernel works on."""
    # The simulator calls a jitted function wherever it is kept, so it must not go unchecked.
    if frozen and is_dispatcher((found := _look_up(function, bound, use, False))[1]):
        return found
    path: Path = (use.name,)
    value = _root(function, bound, use)
    in_library = None
    for attribute in use.attributes:
        if isinstance(value, ModuleType):
            if in_library is None and is_library(value):
                in_library = path, value
        elif in_library or not _is_namespace(value, frozen and use.name not in bound):
            break
        try:
            path, value = (*path, attribute), getattr(value, attribute)
        except AttributeError as error:
            return in_library or ((*path, attribute), error)
    # Numba gives a meaning of its own to names such as `cuda.threadIdx`, so it keeps the module.
    has_twin = is_dispatcher(value) or getattr(value, "__module__", None) == PLAIN_RANDOM
    return in_library if in_library and not has_twin else (path, value)


def _root(function: Any, bound: dict[str, object], use: Use) -> object:
    if use.is_global:
        return function.__globals__.get(use.name, MISSING)
    if use.name in function.__code__.co_freevars:
        try:
            return function.__closure__[function.__code__.co_freevars.index(use.name)].cell_contents
        except ValueError:
            return NameError(f"{use.name!r} has no value yet")
    return bound.get(use.name, MISSING)


def _is_namespace(value: object, frozen: bool) -> bool:
    if frozen or value is MISSING or isinstance(value, View) or is_array(value):
        return False
    return isinstance(value, np.void) or not (is_library(value) or isinstance(value, enum.Enum))


class _Identity:
    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _constant_key(value: object) -> object:
    if isinstance(value, tuple):
        return type(value), tuple(map(_constant_key, value))
    if isinstance(value, (*NUMBERS, slice)):
        # Equality would confuse 0.0 with -0.0, and never match a NaN.
        return type(value), repr(value)
    if isinstance(value, str | bytes | np.dtype | type | ModuleType):
        return type(value), value
    if isinstance(value, AttributeError | NameError):  # Each failed look-up makes a new one.
        return type(value), str(value)
    return _Identity(value)


def _options(dispatcher: Any) -> Hashable:
    if dispatcher is None:
        return None
    declared = () if dispatcher._can_compile else tuple(dispatcher.nopython_signatures)
    options = {**dispatcher.targetoptions, "locals": getattr(dispatcher, "locals", None)}
    return tuple(map(str, declared)), repr(options), _constant_key(tuple(options.get("link") or ()))
