"""Python's, NumPy's and Numba's functions as a replayed thread sees them: results have sources."""

import cmath
import math
from collections.abc import Callable, Iterator
from types import MappingProxyType, ModuleType
from typing import Any, TypeGuard

import numpy as np

from ..frontends.numba.captures.closures import Closure
from ..frontends.numba.captures.plain_numba import is_library, is_numba_type
from ..simulator.twins import IEEE, Twins
from .copies import CannotReplay
from .numbers import any_is_stale, is_number, plain, result_of, sources_of, traced

_ROUNDING = (math.ceil, math.floor, math.trunc)


def dtype_of(kind: Any) -> np.dtype:
    """`kind` is anything that a kernel can give as a dtype."""
    kind = kind.function if isinstance(kind, Followed) else kind
    # The type of a record has a dtype, and that of a number has the name of one.
    return np.dtype(getattr(kind, "dtype", kind.name) if is_numba_type(kind) else kind)


class Followed:
    def __init__(self, function: Any) -> None:
        self._name = getattr(function, "__name__", None) or str(function)
        if str(getattr(function, "__module__", "")).endswith(".libdevice"):
            function = _like_libdevices(self._name) or function
        self.function = function
        is_class = isinstance(function, type) and issubclass(function, np.generic | int | float)
        self._is_cast = is_class or is_numba_type(function)

    @property
    def dtype(self) -> np.dtype:
        """With this, NumPy takes it for a dtype."""
        return dtype_of(self.function)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.function, name)

    def __call__(self, *args: Any, **options: object) -> Any:
        function, numbers = self.function, [plain(each) for each in args]
        if self._is_cast and len(args) == 1 and is_number(args[0]):
            result = _converted(numbers[0], self.dtype)
        elif function in _ROUNDING and np.isfinite(numbers[0]):
            result = np.float64(function(numbers[0])).astype(np.int64)
        else:
            result = IEEE.get(function, function)(*numbers, **options)
            if result is None and is_library(function) and "cuda" in function.__module__:
                raise CannotReplay(f"a second run of the thread lacks {self._name}()")
            is_single = all(getattr(each, "dtype", None) == np.float32 for each in numbers)
            result = np.float32(result) if is_single and isinstance(result, float) else result
        return result_of(result, args, f"{self._name}({', '.join(['{}'] * len(args))})")


def _converted(number: Any, dtype: np.dtype) -> object:
    """On a GPU, a float that is too large for an integer gives the nearest one."""
    if dtype.kind in "iu" and number.dtype.kind == "f" and number >= np.iinfo(dtype).max:
        return dtype.type(np.iinfo(dtype).max)
    return number.astype(dtype)


def _like_libdevices(name: str) -> Callable[..., object] | None:
    """Only the functions that `math` has too, and `rsqrt`."""
    known = vars(math) | {"rsqrt": lambda x: 1 / np.sqrt(x)}
    name = name.removeprefix("fast_")
    return known.get(name) or known.get(name.removesuffix("f"))


class FollowedModule:
    def __init__(self, module: ModuleType, follow: Callable[[object], object]) -> None:
        self._module, self._follow = module, follow

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = found = self._follow(getattr(self._module, name))
        return found


def is_numeric_module(value: object) -> TypeGuard[ModuleType]:
    package = value.__name__.partition(".")[0] if isinstance(value, ModuleType) else None
    return package in (cmath.__name__, "math", "numba", "numba_cuda_mlir", "numpy", "operator")


def _range(*bounds: Any) -> Iterator[object]:
    """An index comes from the start and the step, but it is the end that lets it get so far."""
    sources, is_stale = sources_of(bounds), any_is_stale(bounds)
    return (traced(index, sources, is_stale=is_stale) for index in range(*bounds))


def _silent(*values: object) -> None:
    """The thread has printed once already."""


class TracedTwins(Twins):
    calls_natively = False
    builtins = MappingProxyType(
        {"range": _range, "print": _silent}
        | {each.__name__: Followed(each) for each in (bool, complex, divmod, float, int, round)}
    )

    def of(self, closure: Closure) -> Callable[..., object]:
        """An explicit signature converts the numbers that go in and out."""
        function, dispatcher = super().of(closure), closure.dispatcher
        declared: Any = (
            () if getattr(dispatcher, "_can_compile", True) else dispatcher.nopython_signatures
        )
        if len(declared) != 1:
            return function

        def converted(value: object, kind: Any) -> object:
            is_scalar = is_number(value) and kind.name in np.sctypeDict
            return Followed(kind)(value) if is_scalar else value

        def call(*args: object) -> object:
            result = function(*map(converted, args, declared[0].args))
            return converted(result, declared[0].return_type)

        return call

    def constant(self, value: Any) -> object:
        if is_number(value):
            return traced(value) if isinstance(value, np.generic) else value
        if (resolved := self._api.resolve(value)) is not value:
            return resolved
        if is_numeric_module(value):
            return FollowedModule(value, self.constant)
        is_error = isinstance(value, type) and issubclass(value, Exception)
        if is_numba_type(value) or (is_library(value) and callable(value) and not is_error):
            return Followed(value)
        return super().constant(value)
