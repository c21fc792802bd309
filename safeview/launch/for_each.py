"""Runs a function once for each index, on the device that holds its data."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

from ..backends.selection import uses_gpu
from ..instrument.problems import Failure
from ..memory import is_gpu_memory
from ..policies import Policy, par
from ..runtime.layout import MAX_SPACE_RANK
from ..viewers import integers
from .calls import Call, run
from .captures import Captures, defaults, parameters, unwrap
from .kernels import prepare_simulator

BLOCK = 256
# One thread an index, in the largest grid that CUDA has.
MAX_COUNT = BLOCK * (2**31 - 1)


def for_each(
    n_or_range_or_shape: int | range | Sequence[int],
    function: Callable[..., Any],
    policy: Policy = par,
) -> None:
    """Compiles `function` with checks, and runs it once for each index.

    For a shape, the function takes one integer for each axis, or one tuple. The viewers, arrays
    and numbers that it captures are passed with their present values. `par` waits, and raises a
    `KernelError` for faults; `par_nosync` leaves them for `synchronize()`.
    """
    __tracebackhide__ = True
    prepare_simulator()
    unwrapped = unwrap(function)
    if unwrapped is None:
        raise TypeError(f"for_each runs a lambda or a def, not {function!r}")
    function, bound = unwrapped
    title = f"for_each of {function.__name__!r}"
    if not isinstance(policy, Policy):
        raise TypeError(f"{title}: policy must be safeview.par or par_nosync, not {policy!r}")
    words = _space_words(n_or_range_or_shape, title)
    rank = len(words) - 3
    bound, takes_tuple = _bind_defaults(function, bound, rank, title)
    captures = Captures()
    call = Call(captures.closure(function, bound), captures)
    on_gpu = _runs_on_gpu(call, title)
    if words[0] == 0:
        return

    from ..backends.llvm.build import Space

    space = Space(rank, words[2] != 1, takes_tuple)
    try:
        if on_gpu:
            launch = _gpu_launch(call, space, words, policy, title)
        else:
            launch = _cpu_launch(call, space, words)
    except Failure as failure:
        raise failure.for_user(function.__name__) from failure.crash
    if error := run(launch, policy.waits):
        raise error


def _space_words(indices: Any, title: str) -> tuple[int, ...]:
    """The count, start and step, then the extents."""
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


def _bind_defaults(
    function: Any, bound: dict[str, Any], rank: int, title: str
) -> tuple[dict[str, Any], bool]:
    """Binds the parameters that take no index, and says whether the indices go in one tuple."""
    code = getattr(function, "py_func", function).__code__
    if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        raise TypeError(f"{title}: the function must name its parameters, without * or **")
    free = [name for name in parameters(function) if name not in bound]
    given = defaults(function)
    required = sum(name not in given for name in free)
    takes_tuple = rank > 1 and required == 1
    indices = 1 if takes_tuple else rank
    keywords = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    missing = [name for name in (*free[indices:], *keywords) if name not in given | bound]
    if len(free) < indices or missing:
        wanted = "the index" if rank == 1 else f"{rank} indices, or one tuple of them"
        has = ", ".join(name for name in (*free, *keywords))
        raise TypeError(
            f"{title}: the function must take {wanted}, and have defaults for anything else, "
            f"but it takes ({has})"
        )
    return {k: v for k, v in given.items() if k not in free[:indices]} | bound, takes_tuple


def _runs_on_gpu(call: Call, title: str) -> bool:
    arrays = call.arrays()
    on_device = [spelling for spelling, array in arrays if array.memory.on_device]
    on_host = [spelling for spelling, array in arrays if not array.memory.on_device]
    if on_device and on_host:
        raise TypeError(
            f"{title}: {on_device[0]!r} is on the device, but {on_host[0]!r} is a host array; "
            f"copy it with safeview.DeviceVector({on_host[0]})"
        )
    if on_host or uses_gpu():
        return not on_host
    for spelling, array in arrays:
        if is_gpu_memory(array.memory):
            raise TypeError(f"{title}: {spelling!r} is in GPU memory, but the back end is the CPU")
    return False


def _cpu_launch(call: Call, space: Any, words: tuple[int, ...]) -> Callable[[], None]:
    from ..backends.cpu import device, target

    build = call.build(target.get_target(), space)
    packed, origin = build.packer.pack(call.leaves, words), call.origin(build.table, space.rank)
    return lambda: device.launch(build.kernel, words[0], packed, origin)


def _gpu_launch(
    call: Call, space: Any, words: tuple[int, ...], policy: Policy, title: str
) -> Callable[[], None]:
    from ..backends.cuda import device, driver, streams, target

    gpu = device.current_device()
    arrays = call.arrays()
    for spelling, array in arrays:
        if array.memory.device not in (None, gpu.ordinal) and array.memory.size:
            raise ValueError(
                f"{title}: {spelling!r} is on GPU {array.memory.device}, but the current one is "
                f"{gpu.ordinal}; launch inside `with cupy.cuda.Device({array.memory.device})`"
            )
    build = call.build(target.get_target(gpu.compute_capability), space)
    stream = streams.default() if policy.stream_handle is None else policy.stream_handle
    streams.follow_producers([array for _, array in arrays], stream)
    shape = driver.Shape((-(-words[0] // BLOCK), 1, 1), (BLOCK, 1, 1), 0, stream)
    packed, origin = build.packer.pack(call.leaves, words), call.origin(build.table, space.rank)
    return lambda: gpu.launch(build.kernel, shape, packed, origin, call.leaves)
