"""What can be learnt from a code object. Only its comments need its source."""

import dis
import functools
import inspect
import linecache
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from ....core.suppressions import Suppression, comments_on


class Use(NamedTuple):
    """A name that the function loads, and the attributes that it then takes."""

    name: str
    attributes: tuple[str, ...]
    is_global: bool
    is_constant_array: bool  # The argument of cuda.const.array_like.


class Code:
    """One object for all equal code objects from one file."""

    def __init__(self, code: CodeType) -> None:
        self.code = _without_pytest_asserts(code)
        self.uses = tuple(dict.fromkeys(_uses(self.code, None)))
        self.unsupported = next(_unsupported(self.code, frozenset(code.co_freevars)), None)
        self.parameters = code.co_varnames[: code.co_argcount]
        self.has_stars = bool(code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS))
        self.is_positional = not (self.has_stars or code.co_kwonlyargcount)

    @functools.cached_property
    def comments(self) -> list[Suppression]:
        """The comments in this code that say `safeview: ignore[negative-index]`."""
        lines = {line for each in with_nested(self.code) for *_, line in each.co_lines() if line}
        found = comments_on(self.code.co_filename, sorted(lines))
        return [each for each in found if each.kind == "negative-index"]


def code_of(code: CodeType) -> Code:
    # Code objects compare equal across files.
    return _code_of(code, code.co_filename, code.co_qualname)


@functools.cache
def _code_of(code: CodeType, *location: str) -> Code:
    return Code(code)


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def _without_pytest_asserts(code: CodeType) -> CodeType:
    """pytest rewrites `assert` into code that Numba cannot compile, so go back to the file."""
    if not any("@pytest_ar" in nested.co_names for nested in with_nested(code)):
        return code
    source = "".join(linecache.getlines(code.co_filename))
    for fresh in with_nested(compile(source, code.co_filename, "exec", dont_inherit=True)):
        if (fresh.co_qualname, fresh.co_firstlineno) == (code.co_qualname, code.co_firstlineno):
            return fresh
    raise RuntimeError(f"{code.co_filename} has changed since pytest imported {code.co_name!r}")


def _unsupported(code: CodeType, outside: frozenset[str]) -> Iterator[tuple[str, int]]:
    """What Numba would compile, but not run as written: a reason and a line for each."""
    line = code.co_firstlineno
    for instruction in dis.get_instructions(code):
        line = (instruction.positions and instruction.positions.lineno) or line
        if instruction.opname == "STORE_DEREF" and instruction.argval in outside:
            advice = "write to an array of one element instead, as with .atomic_add(0, x)"
            yield f"it assigns to {instruction.argval!r}, which is on the host; {advice}", line
        elif instruction.opname == "PUSH_EXC_INFO":
            yield "a kernel cannot use try or with: any exception stops the thread", line
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _unsupported(constant, outside & frozenset(constant.co_freevars))


def _uses(code: CodeType, inherited: frozenset[str] | None) -> Iterator[Use]:
    """`inherited` holds the outermost function's names that nested code can see."""
    if inherited is None:
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        visible = frozenset(parameters + code.co_freevars)
    else:
        visible = inherited & frozenset(code.co_freevars)
    ignored = ("EXTENDED_ARG", "PUSH_NULL", "NOP")
    instructions = [i for i in dis.get_instructions(code) if i.opname not in ignored]
    for at, instruction in enumerate(instructions):
        is_global = instruction.opname == "LOAD_GLOBAL"
        if not (
            is_global or instruction.opname == "LOAD_DEREF" or "LOAD_FAST" in instruction.opname
        ):
            continue
        # From Python 3.13, one instruction can load two locals.
        value = instruction.argval
        *others, name = value if isinstance(value, tuple) else (value,)
        if instruction.opname.startswith("LOAD"):
            yield from (Use(other, (), False, False) for other in others if other in visible)
        attributes = []
        for following in instructions[at + 1 :]:
            if following.opname not in ("LOAD_ATTR", "LOAD_METHOD") or following.is_jump_target:
                break
            attributes.append(following.argval)
        if is_global or name in visible:
            constant = at > 0 and instructions[at - 1].argval == "array_like"
            yield Use(name, tuple(attributes), is_global, constant)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _uses(constant, visible)
