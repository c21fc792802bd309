"""Runs a function once for each index, on the device that holds its data."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from ..abi.arguments import integers
from ..abi.layout import MAX_SPACE_RANK
from ..core.policies import Policy, par
from ..core.problems import Failure
from ..core.settings import NO_CHECKS
from ..frontends.numba.captures.bytecode import Code, code_of
from ..frontends.numba.captures.patterns import capture
from ..frontends.numba.captures.walk import defaults, unwrap
from ..frontends.numba.front_end import NUMBA_FRONT_END
from ..frontends.numba.nodes import NumbaType
from ..interfaces.device import Grid
from ..interfaces.front_end import Space
from ..runtime import observer
from . import path, plans
from .checking import ask_for
from .description import ALL_LAUNCHES, NOTHING, Launch
from .routing import prepare_simulator
from .values import Values

BLOCK = 256
# One thread an index, in the largest grid that CUDA has.
MAX_COUNT = BLOCK * (2**31 - 1)


@dataclass(slots=True)
class _Examined:
    # Kept alive, so that no other code object can get its id.
    raw_code: CodeType
    code: Code
    title: str
    bound: dict[str, object]
    given: dict[str, object]


# The functions that have no defaults, by the id of their code, which is quicker than its hash.
_plain_functions: dict[int, _Examined] = {}
# Looking one up is quicker than making it.
_space = functools.cache(Space)


def for_each(
    n_or_range_or_shape: int | range | Sequence[int],
    function: Callable[..., object],
    policy: Policy = par,
    *,
    checks: str | Sequence[str] | None = None,
) -> None:
    """Compiles `function` with checks, and runs it once for each index.

    For a shape, the function takes one integer for each axis, or one tuple. The viewers, arrays
    and numbers that it captures are passed with their present values. `par` waits, and raises a
    `KernelError` for faults; `par_nosync` leaves them for `synchronize()`. `checks` names
    those that are wanted beside bounds, such as "race,nan" or "all".
    """
    __tracebackhide__ = True
    known = _plain_functions.get(id(function.__code__)) if type(function) is FunctionType else None
    if known is None or function.__defaults__ or function.__kwdefaults__:
        known, function = _examine(function)
    code, title, bound, given = known.code, known.title, known.bound, known.given
    if not isinstance(policy, Policy):
        raise TypeError(f"{title}: policy must be safeview.par or par_nosync, not {policy!r}")
    optional = observer.current.checks
    if checks is not None:
        optional |= ask_for(checks)
    words = _space_words(n_or_range_or_shape, title)
    rank, takes_tuple = len(words) - 3, False
    if given or bound or len(code.parameters) != rank or not code.is_positional:
        defaulted, takes_tuple = _split_parameters(code, tuple(bound), tuple(given), rank, title)
        bound = {name: given[name] for name in defaulted} | bound
    grid = Grid((), 0, policy.stream_handle, (), words[0], BLOCK)
    space = _space(rank, words[2] != 1, takes_tuple)
    waits_for = ALL_LAUNCHES if policy.waits else NOTHING
    try:
        source = capture(function, code, bound)
        prepared = path.prepare(
            Launch(
                NUMBA_FRONT_END, source, grid, optional, waits_for, None, None, False, space, words
            )
        )
    except Failure as failure:
        raise failure.for_user(function.__name__) from failure.crash
    if prepared and (error := path.run(prepared)):
        raise error


def result_type(function: Callable[..., object]) -> NumbaType:
    """The type that a function of one index returns, in the compiler that `for_each` would use."""
    source = capture(function, code_of(function.__code__), {})
    grid, space, values = Grid((), 0, None, (), 1, BLOCK), Space(1, False, False), Values(source)
    launch = Launch(NUMBA_FRONT_END, source, grid, NO_CHECKS, NOTHING, space=space)
    launch.indices = _space_words(1, "")
    try:
        _, (kept, _) = plans.make(None, launch, values, path.place(values))
    except Failure as failure:
        raise failure.for_user(function.__name__) from failure.crash
    return kept.compiled.signature.return_type


def _examine(target: Any) -> tuple[_Examined, Any]:
    """Describes a callable, and returns the plain function behind it too."""
    prepare_simulator()
    unwrapped = unwrap(target)
    if unwrapped is None:
        raise TypeError(f"for_each runs a lambda or a def, not {target!r}")
    function, bound = unwrapped
    raw = getattr(function, "py_func", function).__code__
    title = f"for_each of {function.__name__!r}"
    examined = _Examined(raw, code_of(raw), title, bound, defaults(function))
    if type(target) is FunctionType and not examined.given:
        if len(_plain_functions) >= plans.MOST_PLANS:
            _plain_functions.clear()
        _plain_functions[id(raw)] = examined
    return examined, function


def _space_words(indices: Any, title: str) -> tuple[int, ...]:
    """The count, start and step, then the extents."""
    if type(indices) is int and 0 <= indices <= MAX_COUNT:
        return indices, 0, 1, indices
    start, step = 0, 1
    extents: tuple[int, ...]
    if isinstance(indices, range):
        count = max(0, -((indices.start - indices.stop) // indices.step))
        extents = (count,)
        if count:
            start, step = indices.start, indices.step
            if not all(-(2**63) <= n < 2**63 for n in (start, step, indices[-1])):
                raise ValueError(f"{title}: the indices of {indices} do not fit in 64 bits")
    else:
        try:
            extents = integers(indices)
        except TypeError:
            raise TypeError(
                f"{title}: the count must be an integer, a range or a shape, not {indices!r}"
            ) from None
        if not 1 <= len(extents) <= MAX_SPACE_RANK:
            raise ValueError(f"{title}: a shape has 1 to {MAX_SPACE_RANK} axes, not {len(extents)}")
        if min(extents) < 0:
            raise ValueError(f"{title}: the count must not be negative, but is {indices!r}")
    count = math.prod(extents)
    if count > MAX_COUNT:
        raise ValueError(
            f"{title}: the count is {count:,}, but one launch runs {MAX_COUNT:,} at most"
        )
    return (count, start, step, *extents)


@functools.lru_cache(1024)
def _split_parameters(
    known: Code, bound: tuple[str, ...], given: tuple[str, ...], rank: int, title: str
) -> tuple[tuple[str, ...], bool]:
    """Returns the parameters that keep their defaults, and whether the indices form a tuple."""
    code = known.code
    if known.has_stars:
        raise TypeError(f"{title}: the function must name its parameters, without * or **")
    free = [name for name in known.parameters if name not in bound]
    required = sum(name not in given for name in free)
    takes_tuple = rank > 1 and required == 1
    indices = 1 if takes_tuple else rank
    keywords = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    missing = [name for name in (*free[indices:], *keywords) if name not in given + bound]
    if len(free) < indices or missing:
        wanted = "the index" if rank == 1 else f"{rank} indices, or one tuple of them"
        has = ", ".join(name for name in (*free, *keywords))
        raise TypeError(
            f"{title}: the function must take {wanted}, and have defaults for anything else, "
            f"but it takes ({has})"
        )
    return tuple(name for name in given if name not in free[:indices]), takes_tuple
