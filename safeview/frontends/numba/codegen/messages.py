"""The message of an `assert` or a `raise`, whose values the faulting thread reports."""

import contextlib
import string
from collections.abc import Sequence

import numpy as np

from ....abi.layout import MAX_RANK
from ....abi.machine import Word
from ....core.wording import exception_message, with_doubled_braces
from ..analysis.f_strings import MARK
from .emitter import Emitter

_NOT_SHOWN = "..."


class Message:
    """If there are `words`, then `text` is a format string with a field for each."""

    def __init__(self, lowering: Emitter, raised: type, arguments: Sequence[object]) -> None:
        self._lowering = lowering
        self.words: list[Word] = []
        self.dtypes: list[str] = []
        if arguments and isinstance(arguments[0], str) and arguments[0].startswith(MARK):
            parts, values = string.Formatter().parse(arguments[0][1:]), iter(arguments[1:])
            fields = (
                with_doubled_braces(text)
                + ("" if spec is None else self._field(next(values), spec))
                for text, _, spec, _ in parts
            )
            pieces = ["".join(fields)]
        else:
            pieces = [self._field(each, "") for each in arguments]
        text = exception_message(raised, pieces)
        self.text = text if self.words else text.format()

    def _field(self, value: object, spec: str) -> str:
        lowering, types = self._lowering, self._lowering.types
        if not isinstance(value, lowering.ir.Var):
            return with_doubled_braces(format(value, _fitting(spec, value)))
        found = lowering.finder.exact_type(value)
        if isinstance(found, types.StringLiteral):
            return self._field(found.literal_value, spec)
        if isinstance(found, types.BaseTuple) and all(isinstance(t, types.Integer) for t in found):
            items = lowering.index_items(value)
            fields = [self._number(item.value, item.type.name, "") for item in items]
            return f"({', '.join(fields)}{',' * (len(fields) == 1)})"
        if isinstance(found, types.Float):
            wide = types.float64 if found.bitwidth == 64 else types.float32
            return self._number(lowering.bits_of(value, wide)[0], wide.name, spec)
        if isinstance(found, types.Integer | types.Boolean):
            wide = types.int64 if getattr(found, "signed", True) else types.uint64
            dtype = "bool" if isinstance(found, types.Boolean) else wide.name
            return self._number(lowering.bits_of(value, wide)[0], dtype, spec)
        return _NOT_SHOWN

    def _number(self, word: Word, dtype: str, spec: str) -> str:
        if len(self.words) == MAX_RANK:
            return _NOT_SHOWN
        self.words.append(word)
        self.dtypes.append(dtype)
        # NumPy would format a float32 with the digits of a float64.
        return f"{{:{spec}}}" if _fitting(spec, np.dtype(dtype).type(0)) else "{!s}"


def _fitting(spec: str, value: object) -> str:
    """A format that does not suit its value is dropped, since the fault must still be shown."""
    with contextlib.suppress(TypeError, ValueError):
        format(value, spec)
        return spec
    return ""
