"""Copies of a kernel and its helpers that see checked arrays, and this launch's `cuda`."""

import functools
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from types import BuiltinFunctionType, ModuleType
from typing import Any, Protocol

import numpy as np

from ..core.memory import is_instance_of
from ..core.wording import helper_note
from ..frontends.numba.analysis.accesses import is_ufunc
from ..frontends.numba.analysis.rewrite import call_signature, stand_in
from ..frontends.numba.captures import algorithms
from ..frontends.numba.captures.bytecode import with_nested
from ..frontends.numba.captures.closures import Capture, Closure, Group, Path, Slot
from ..frontends.numba.captures.opaque import own_array
from ..libraries.compilers import MLIR
from . import refusals
from .arrays import for_kernel
from .monitor import Monitor
from .scalars import as_plain


class DeviceApi(Protocol):
    """What `cuda` means inside the kernel."""

    def resolve(self, value: object) -> object:
        """What a captured value, such as an imported `grid`, stands for in this launch."""


class _Overlay:
    """A module with some of its attributes replaced."""

    def __init__(self, base: object, replaced: Mapping[str, object]) -> None:
        vars(self).update(replaced, _base=base)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._base, name)


def _without_raising(function: Callable[..., object], *args: float) -> object:
    try:
        return function(*args)
    except (ValueError, OverflowError):
        return getattr(np, function.__name__)(*map(np.float64, args))


IEEE = {
    function: functools.partial(_without_raising, function)
    for name, function in vars(math).items()
    if is_ufunc(name)
}


class Twins:
    """If it `makes_nans`, `math.sqrt(-1)` is one, as on a GPU."""

    # Whether an `@njit` helper may run compiled, and what takes the place of Python's builtins.
    calls_natively = True
    builtins: Mapping[str, object] = {}

    def __init__(
        self, monitor: Monitor, api: DeviceApi, slots: Sequence[object], makes_nans: bool
    ) -> None:
        self._makes_nans = makes_nans
        self._monitor, self._api, self._slots = monitor, api, slots
        self._made: dict[Closure, Callable[..., object]] = {}

    def of(self, closure: Closure) -> Callable[..., object]:
        if closure in self._made:
            return self._made[closure]
        function = stand_in(closure)
        bound: dict[str, object] = {}
        self._made[closure] = _callable(closure, function, bound, self.calls_natively)
        function.__globals__.update(self.builtins)
        self._monitor.codes.update(with_nested(function.__code__))
        for name in {path[0] for path in closure.global_captures}:
            function.__globals__[name] = self._at(closure.global_captures, (name,))
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            cell.cell_contents = self._at(closure.local_captures, (name,))
        given = {path[0]: self._value(capture) for path, capture in closure.defaults.items()}
        last = closure.code.parameters[::-1][: len(function.__defaults__ or ())]
        function.__defaults__ = tuple(map(given.get, reversed(last)))
        function.__kwdefaults__ = given
        bound |= {name: self._at(closure.local_captures, (name,)) for name in closure.bound}
        return self._made[closure]

    def _at(self, captures: dict[Path, Capture], path: Path) -> object:
        whole = self._value(captures[path]) if path in captures else None
        inner = {p[len(path)] for p in captures if p[: len(path)] == path and p != path}
        if not inner:
            return whole
        return _Overlay(whole, {name: self._at(captures, (*path, name)) for name in inner})

    def _value(self, capture: Capture) -> object:
        if isinstance(capture, Slot):
            return self._slots[capture.position]
        if isinstance(capture, Closure):
            return self.of(capture)
        if isinstance(capture, Group):
            return tuple.__new__(capture.tuple_class, map(self._value, capture.items))
        return self.constant(capture.value)

    def constant(self, value: Any) -> object:
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self.constant, value))
        if algorithms.is_algorithm(value):
            raise TypeError(algorithms.host_only(value))
        if isinstance(value, ModuleType) and value.__name__ in ("numba", MLIR.module):
            return _Overlay(value, {"cuda": self._api})
        if value is np:
            return _Overlay(np, refusals.in_numpy())
        if self._makes_nans and value is math:
            return _Overlay(math, {each.__name__: IEEE[each] for each in IEEE})
        if self._makes_nans and isinstance(value, BuiltinFunctionType) and value in IEEE:
            return IEEE[value]
        if callable(value) and (array := own_array(value)):
            return self._listing_calls(value, helper_note(value.__name__, array))
        if isinstance(value, np.ndarray):
            value = np.array(value)
            value.flags.writeable = False
        return for_kernel(self._api.resolve(value), self._monitor)

    def _listing_calls(self, helper: Callable[..., object], note: str) -> Callable[..., object]:
        def call(*args: object, **kwargs: object) -> object:
            self._monitor.list_unchecked(note, sys._getframe(1))
            return helper(*args, **kwargs)

        return call


def _callable(
    closure: Closure, function: Callable[..., object], bound: dict[str, object], natively: bool
) -> Callable[..., object]:
    if closure.bound:
        bind = call_signature(closure).bind
        return lambda *args, **kwargs: function(**bound, **bind(*args, **kwargs).arguments)
    is_njit = is_instance_of(closure.dispatcher, "numba.core.dispatcher", "Dispatcher")
    if natively and is_njit and _reaches_no_array(closure, set()):
        return functools.partial(_call_natively_if_possible, closure.dispatcher, function)
    return function


def _call_natively_if_possible(
    native: Callable[..., object], function: Callable[..., object], *args: object, **kwargs: object
) -> object:
    """Runs a helper compiled if it gets only numbers: only compiled integers wrap round."""
    if all(np.isscalar(value) for value in (*args, *kwargs.values())):
        try:
            return native(*map(as_plain, args), **{k: as_plain(v) for k, v in kwargs.items()})
        except Exception:  # It has no side effects, and Python will raise it again with a line.
            pass
    return function(*args, **kwargs)


def _reaches_no_array(capture: Capture, seen: set[Closure]) -> bool:
    if isinstance(capture, Closure):
        parts = capture.reached
        return capture in seen or all(_reaches_no_array(part, seen | {capture}) for part in parts)
    if isinstance(capture, Slot | Group):
        return False
    return _holds_no_array(capture.value)


def _holds_no_array(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_holds_no_array, value))
    is_numba = isinstance(value, ModuleType) and value.__name__.startswith("numba")
    return not (is_numba or isinstance(value, np.ndarray | np.void) or own_array(value))
