"""Python's, NumPy's and Numba's functions as a replayed thread sees them: results have sources."""

import cmath
import math
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, TypeGuard

import numpy as np

from ..frontends.numba.captures.plain_numba import is_numba_type
from ..simulator.twins import IEEE
from .numbers import is_number, plain, result_of, sources_of, traced

_ROUNDING = (math.ceil, math.floor, math.trunc)


def dtype_of(kind: Any) -> np.dtype:
    """`kind` is anything that a kernel can give as a dtype."""
    kind = kind.function if isinstance(kind, Followed) else kind
    # The type of a record has a dtype, and that of a number has the name of one.
    return np.dtype(getattr(kind, "dtype", kind.name) if is_numba_type(kind) else kind)


class Followed:
    def __init__(self, function: Any) -> None:
        self.function = function
        self._name = getattr(function, "__name__", None) or str(function)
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
            result = numbers[0].astype(self.dtype)
        elif function in _ROUNDING and np.isfinite(numbers[0]):
            result = np.float64(function(numbers[0])).astype(np.int64)
        else:
            result = IEEE.get(function, function)(*numbers, **options)
            is_single = all(getattr(each, "dtype", None) == np.float32 for each in numbers)
            result = np.float32(result) if is_single and isinstance(result, float) else result
        return result_of(result, args, f"{self._name}({', '.join(['{}'] * len(args))})")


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
    sources = sources_of(bounds)
    return (traced(index, sources) for index in range(*bounds))


def _silent(*values: object) -> None:
    """The thread has printed once already."""


BUILTINS: dict[str, object] = {"range": _range, "print": _silent}
BUILTINS |= {each.__name__: Followed(each) for each in (bool, complex, divmod, float, int, round)}
