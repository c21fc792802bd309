"""Numbers that compute as Numba's do, and know where they came from."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.faults import Place
from ..core.labels import programs_frame
from ..interfaces.watcher import Given

MOST_SOURCES = 12

_SYMBOLS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"pow": "**", "lshift": "<<", "rshift": ">>", "and": "&", "or": "|", "xor": "^"},
}
_COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge")
_NUMBERS = (int, float, complex, np.bool_, np.number)


@dataclass(eq=False, slots=True)
class Named:
    """An argument, a captured number, or one of the thread's own numbers."""

    name: str
    value: object
    is_threads: bool = False


@dataclass(eq=False, slots=True)
class Read:
    # The argument that holds the element, if one does. The index is then into that.
    array: Given | None
    name: str
    index: tuple[int, ...]
    value: object
    place: Place
    # Where that index came from.
    via: "Sources"
    field: str | None = None
    # Whether the element may have been written since the thread's real run.
    is_stale: bool = False

    @property
    def element(self) -> str:
        field = "" if self.field is None else f".{self.field}"
        return f"{self.name}[{', '.join(map(str, self.index))}]{field}"


Sources = tuple[Named | Read, ...]


@dataclass(eq=False, slots=True)
class Operation:
    """It made a NaN out of numbers that were none, or an infinity out of finite ones."""

    text: str
    value: object
    place: Place
    sources: Sources
    # Where an infinite operand came from.
    earlier: "Operation | Named | Read | None"
    is_stale: bool = False


class Traced:
    dtype: Any
    sources: Sources = ()
    # Where it came from, if it is not finite.
    origin: Operation | Named | Read | None = None
    # Whether it depends on a stale `Read`, and so may not be what the thread really had.
    is_stale = False
    # So that NumPy's own numbers leave an operator to this class.
    __array_priority__ = 1.0

    def __repr__(self) -> str:
        return str(plain(self))


def is_number(value: object) -> bool:
    return isinstance(value, _NUMBERS) and not isinstance(value, np.timedelta64)


def plain(value: Any) -> Any:
    """A number as one of NumPy's. Python's own have 64 bits, as in Numba."""
    if isinstance(value, Traced):
        return value.dtype.type(int(value) if value.dtype == bool else value.item())  # type: ignore[attr-defined, call-overload]
    return np.asarray(value)[()] if is_number(value) else value


def traced(value: Any, sources: Sources = (), origin: Any = None, is_stale: bool = False) -> Any:
    """Anything but a number stays as it is."""
    if not isinstance(number := plain(value), np.bool_ | np.number) or not is_number(number):
        return value
    made = _class_for(number.dtype)(number)
    made.sources, made.is_stale = sources, is_stale
    if origin is not None and not np.isfinite(number):
        made.origin = origin
    return made


def named(name: str, value: object, is_threads: bool = False) -> Any:
    source = Named(name, plain(value), is_threads)
    return traced(value, (source,), source)


def sources_of(values: Iterable[object]) -> Sources:
    found: list[Any] = []
    for value in values:
        if isinstance(value, tuple):
            found += sources_of(value)
        elif isinstance(value, slice):
            found += sources_of((value.start, value.step))
        else:
            found += value.sources if isinstance(value, Traced) else ()
    return joined(found)


def any_is_stale(values: Iterable[object]) -> bool:
    return any(getattr(each, "is_stale", False) for each in values if is_number(each))


def joined(sources: Iterable[Named | Read]) -> Sources:
    return tuple(dict.fromkeys(sources))[-MOST_SOURCES:]


def result_of(value: Any, operands: Sequence[object], spelling: str) -> Any:
    """`spelling` has a `{}` for each operand."""
    if isinstance(value, tuple):
        return tuple(result_of(item, operands, spelling) for item in value)
    sources, is_stale = sources_of(operands), any_is_stale(operands)
    is_finite = not isinstance(value, float | complex | np.inexact) or np.isfinite(value)
    origin = None if is_finite else _origin_of(value, operands, spelling)
    return traced(value, sources, origin, is_stale)


def _origin_of(value: Any, operands: Sequence[Any], spelling: str) -> object:
    numbers = [each for each in operands if is_number(each)]
    is_alike = np.isnan if np.isnan(value) else np.isinf
    if alike := [getattr(each, "origin", None) for each in numbers if is_alike(plain(each))]:
        return min(alike, key=lambda each: each is None or getattr(each, "is_stale", False))
    if len(numbers) < len(operands):  # It may have been in an array all along.
        return None
    earlier = next(filter(None, (getattr(each, "origin", None) for each in numbers)), None)
    texts = [str(plain(each)) for each in operands]
    if "**" in spelling and texts[0].startswith("-"):
        texts[0] = f"({texts[0]})"
    text, is_stale = spelling.format(*texts), any_is_stale(operands)
    return Operation(text, value, here(), sources_of(operands), earlier, is_stale)


def here() -> Place:
    """The innermost line that is not a library's."""
    frame = programs_frame()
    while str(frame.f_globals.get("__name__")).startswith("numpy.") and frame.f_back:
        frame = frame.f_back
    return Place("", frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def _compute(name: str, left: Any, right: Any) -> object:
    kinds = left.dtype.kind + right.dtype.kind
    if kinds.strip("biu") or (kinds == "bb" and name in ("and", "or", "xor")):
        right = left.dtype.type(right) if name == "pow" and kinds[1] in "iu" else right
    elif name in _COMPARISONS:
        left, right = int(left), int(right)
    else:
        # Integers have 64 bits, and are unsigned only if both are. A shift goes by its left one.
        is_unsigned = kinds[0] == "u" if name.endswith("shift") else kinds == "uu"
        left, right = (each.astype("u8" if is_unsigned else "i8") for each in (left, right))
    return getattr(operator, f"__{name}__")(left, right)


def _binary(name: str, is_reflected: bool = False) -> Callable[..., object]:
    spelling = f"{{}} {_SYMBOLS.get(name)} {{}}"

    def method(self: object, other: object) -> object:
        operands = (other, self) if is_reflected else (self, other)
        if not is_number(other):
            return getattr(operator, f"__{name}__")(*(plain(each) for each in operands))
        return result_of(_compute(name, *map(plain, operands)), operands, spelling)

    return method


def _unary(name: str) -> Callable[..., object]:
    function = getattr(operator, name)
    return lambda self: result_of(function(plain(self)), (self,), f"{name}({{}})")


@functools.cache
def _class_for(dtype: np.dtype) -> type:
    base = int if dtype.kind == "b" else dtype.type  # NumPy's booleans allow no subclass.
    members: dict[str, object] = {"dtype": dtype, "__hash__": base.__hash__}
    members |= {f"__{name}__": _binary(name) for name in (*_SYMBOLS, *_COMPARISONS)}
    members |= {f"__r{name}__": _binary(name, is_reflected=True) for name in _SYMBOLS}
    members |= {f"__{name}__": _unary(name) for name in ("abs", "invert", "neg", "pos")}
    members |= {"__repr__": Traced.__repr__, "__array_priority__": Traced.__array_priority__}
    return type(dtype.name, (base, Traced), members)
