"""Launches an ordinary `@cuda.jit` kernel with checks."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ..backends.plain_numba import is_cuda_dispatcher
from ..backends.selection import uses_gpu
from ..instrument.problems import Failure
from ..memory import is_instance_of
from ..policies import stream_handle
from .calls import Call, run
from .captures import Captures, holds_viewer, parameters


class CheckedKernel:
    """Launched like the kernel that it was made from: `kernel[grid, block](...)`, or `forall`."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        functools.update_wrapper(self, kernel.py_func)

    def __getitem__(self, config: Any) -> Callable[..., None]:
        _require_gpu(self._kernel)
        return self._configured(self._kernel[config])

    def forall(
        self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0
    ) -> Callable[..., None]:
        _require_gpu(self._kernel)
        return self._configured(self._kernel.forall(ntasks, tpb, stream, sharedmem))

    def __call__(self, *args: Any) -> None:
        raise ValueError("a kernel needs a launch configuration: kernel[blocks, threads](...)")

    def _configured(self, config: Any) -> Callable[..., None]:
        return lambda *args: launch(self._kernel, config, args)


def checked(kernel: Any) -> CheckedKernel:
    """The checked twin of a `@cuda.jit` kernel. It takes plain arrays, and viewers too."""
    if isinstance(kernel, CheckedKernel):
        return kernel
    if is_instance_of(kernel, "numba.cuda.simulator.kernel", "FakeCUDAKernel"):
        raise TypeError("checked() needs a GPU; it does not work under Numba's simulator")
    if not is_cuda_dispatcher(kernel):
        raise TypeError(f"checked() takes a @cuda.jit kernel, not {kernel!r}")
    if kernel.targetoptions.get("device"):
        raise TypeError(
            f"{kernel.__name__!r} is a device function; give checked() the kernel that calls it"
        )
    return CheckedKernel(kernel)


def route_viewer_launches() -> None:
    """From now on, a kernel that receives or captures a viewer is launched as its checked twin."""
    if uses_gpu():
        from ..backends.cuda import hooks

        hooks.intercept(_uses_viewer, launch)


def _uses_viewer(kernel: Any, args: tuple[Any, ...]) -> bool:
    if holds_viewer(tuple(args)):
        return True
    captures = Captures()
    captures.closure(kernel)
    return holds_viewer(tuple(captures.values))


def _require_gpu(kernel: Any) -> None:
    if not uses_gpu():
        raise RuntimeError(
            f"the kernel {kernel.__name__!r} needs a GPU; without one, only for_each can run"
        )


def make_call(kernel: Any, args: Any, to_device: Callable[[Any], Any]) -> Call:
    names, args = parameters(kernel), list(args)
    if kernel.py_func.__code__.co_flags & inspect.CO_VARARGS or len(args) != len(names):
        raise TypeError(
            f"{kernel.__name__!r} takes ({', '.join(names)}), but is launched with {len(args)} "
            f"argument{'' if len(args) == 1 else 's'}"
        )
    captures = Captures()
    closure = captures.closure(kernel)
    captures.values = list(map(to_device, captures.values))
    return Call(closure, captures, list(map(to_device, args)), names)


def launch(kernel: Any, config: Any, args: tuple[Any, ...]) -> None:
    """`config` is Numba's launch configuration, or its `ForAll`."""
    __tracebackhide__ = True
    from ..backends.cuda import device, driver, staging, streams, target

    is_for_all = hasattr(config, "ntasks")
    if is_for_all and config.ntasks == 0:
        return
    if kernel.targetoptions.get("device"):
        raise TypeError(f"{kernel.__name__!r} is a device function, and cannot be launched")
    gpu = device.current_device()
    stream = stream_handle(config.stream or 0)
    staged = staging.Staging(stream)
    call = make_call(kernel, args, staged.to_device)
    try:
        build = call.build(target.get_target(gpu.compute_capability))
    except Failure as failure:
        raise failure.for_user(kernel.__name__) from failure.crash
    if is_for_all:
        function = build.kernel.function(gpu.context_id)
        block = config.thread_per_block or driver.best_block_size(function, config.sharedmem)
        grid = -(-config.ntasks // block)
        shape = driver.Shape((grid, 1, 1), (block, 1, 1), config.sharedmem, stream)
    else:
        shape = driver.Shape(config.griddim, config.blockdim, config.sharedmem, stream)
    streams.follow_producers([array for _, array in call.arrays()], stream)
    packed, origin = build.packer.pack(call.leaves, ()), call.origin(build)

    def start() -> None:
        gpu.launch(build.kernel, shape, packed, origin, call.leaves)
        staged.copy_back()

    # A launch that copies results back has waited, and the results are about to be used.
    if error := run(start, staged.copies_back):
        raise error
