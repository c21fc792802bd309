"""Numbers that compute as Numba's do, where NumPy's would not."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift")
_BITWISE = ("and", "or", "xor")
_COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge")
_UNARY = ("neg", "pos", "abs")


class Boolean(int):
    """NumPy adds booleans with `or`, and Python inverts them as integers. Numba does neither."""

    def __invert__(self) -> "Boolean":
        return Boolean(not self)

    def __repr__(self) -> str:
        return repr(bool(self))


def as_compiled(value: object) -> Any:
    """Anything but a boolean or a number of NumPy's stays as it is."""
    if isinstance(value, bool | np.bool_):
        return Boolean(value)
    if not isinstance(value, np.number) or isinstance(value, np.timedelta64):
        return value
    return _subclass(value.dtype)(value)


def as_plain(value: object) -> Any:
    """Undoes `as_compiled`, except for the widening."""
    if isinstance(value, Boolean):
        return bool(value)
    return np.asarray(value)[()] if isinstance(value, np.number) else value


def _operator(name: str, is_reflected: bool = False) -> Callable[..., object]:
    """Its result is one of our numbers too, so that a later comparison gives a `Boolean`."""
    function = getattr(operator, f"__{name}__")

    def method(*operands: object) -> object:
        return as_compiled(function(*map(as_plain, operands[:: -1 if is_reflected else 1])))

    return method


def _binary_operators(*names: str) -> dict[str, Any]:
    reflected = {f"__r{name}__": _operator(name, is_reflected=True) for name in names}
    return {f"__{name}__": _operator(name) for name in names} | reflected


@functools.cache
def _subclass(dtype: np.dtype) -> type:
    # Numba computes with 64 bits, where NumPy would overflow the element's own type.
    kind = np.int64 if dtype.kind in "iu" and dtype.itemsize < 8 else dtype.type
    methods = _binary_operators(*_ARITHMETIC, *_BITWISE)
    methods |= {f"__{name}__": _operator(name) for name in (*_COMPARISONS, *_UNARY, "invert")}
    if dtype.kind == "u":  # But it inverts only the element's own bits.
        mask = np.iinfo(dtype).max
        methods["__invert__"] = lambda self: type(self)(int(self) ^ mask)
    methods |= {"__hash__": kind.__hash__, "__repr__": kind.__str__}
    return type(kind.__name__, (kind,), methods)


for _name, _method in _binary_operators(*_BITWISE, *_ARITHMETIC).items():
    setattr(Boolean, _name, _method)
