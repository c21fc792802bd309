"""Numba types for the functions that safeview lowers itself."""

import inspect
import itertools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.datamodel import models, register_default
from numba.core.typing import signature

WORD = ir.IntType(64)

_numbers = itertools.count()


class Callee:
    """A value in IR that can be called, and whose calls `CheckedLowering` lowers."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._numba_type_ = CalleeType(self)

    def resolve(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """The signature for a call, or None if there is none."""
        raise NotImplementedError


class CalleeType(types.Callable, types.Dummy):
    def __init__(self, callee: Callee) -> None:
        self.callee = callee
        super().__init__(f"function {callee.name} #{next(_numbers)}")

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        return self.callee.resolve(tuple(args), dict(kws))

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, sig: Any) -> Any:
        return self


register_default(CalleeType)(models.OpaqueModel)


class Primitive(Callee):
    """A function written in LLVM.

    `typer` takes the types of the arguments, and returns the result's type followed by those
    that the arguments are cast to. `emit` takes a context, a builder, that signature and values.
    """

    def __init__(self, name: str, typer: Callable[..., Any], emit: Callable[..., Any]) -> None:
        super().__init__(name)
        self._typer = typer
        self.emit = emit

    def resolve(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        parameters = inspect.signature(self._typer)
        try:
            bound = parameters.bind(*args, **keywords)
        except TypeError:
            return None
        found = self._typer(*bound.args)
        if found is None:
            return None
        return signature(*found).replace(pysig=parameters) if keywords else signature(*found)


def word_operation(name: str, emit: Callable[..., Any]) -> Primitive:
    """A primitive from 64-bit words to a word. `emit` takes a builder and the words."""

    def lower(context: Any, builder: Any, sig: Any, args: list[Any]) -> Any:
        result = emit(builder, *args)
        return context.get_constant(types.int64, 0) if result is None else result

    return Primitive(name, lambda *args: [types.int64] * (1 + len(args)), lower)
