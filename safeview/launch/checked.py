"""`checked`, which gives a kernel its checks on request."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..core.memory import is_instance_of
from ..core.settings import Checks
from ..devices.selection import INSTALL_VIRTUAL_GPU, can_run_kernels, uses_virtual_gpu
from . import kernels
from .checking import ask_for
from .pointers.raw_kernels import CheckedRawKernel
from .pointers.triton_kernels import CheckedTritonKernel
from .routing import prepare_simulator


class CheckedKernel:
    """Launched like the kernel that it was made from: `kernel[grid, block](...)`, or `forall`."""

    def __init__(self, kernel: Any, checks: Checks) -> None:
        self._kernel, self._checks = kernel, checks
        functools.update_wrapper(self, kernel.py_func)

    def __getitem__(self, config: object) -> Callable[..., None]:
        self._require_device()
        return functools.partial(self._launch, lambda: self._kernel[config])

    def forall(
        self, ntasks: int, tpb: int = 0, stream: object = 0, sharedmem: int = 0
    ) -> Callable[..., None]:
        self._require_device()
        configure = functools.partial(self._kernel.forall, ntasks, tpb, stream, sharedmem)
        return functools.partial(self._launch, configure)

    def __call__(self, *args: object) -> None:
        raise ValueError("a kernel needs a launch configuration: kernel[blocks, threads](...)")

    def _launch(self, configure: Callable[[], object], *args: object) -> None:
        __tracebackhide__ = True
        kernels.launch(self._kernel, configure(), args, self._checks)

    def _require_device(self) -> None:
        if not can_run_kernels():
            raise RuntimeError(
                f"the kernel {self._kernel.__name__!r} needs a GPU; without one, start the "
                f"program with `safeview run`, or run {INSTALL_VIRTUAL_GPU} for a virtual one"
            )


def checked(kernel: Any, *, checks: str | Sequence[str] | None = None) -> Any:
    """The checked twin of a `@cuda.jit` kernel, a `cupy.RawKernel` or a Triton kernel.

    It is launched in the same way, and takes plain arrays and viewers too. `checks` names those
    that are wanted beside bounds, such as "race,nan" or "all".
    """
    if isinstance(kernel, CheckedKernel | CheckedRawKernel | CheckedTritonKernel):
        more = ask_for(checks) - kernel._checks
        return type(kernel)(kernel._kernel, kernel._checks | more) if more else kernel
    if is_instance_of(kernel, "cupy", "RawKernel"):
        uses_virtual_gpu()  # It cannot start once CuPy's compiler has looked for the driver.
        return CheckedRawKernel(kernel, ask_for(checks))
    if is_instance_of(kernel, "triton", "KernelInterface"):
        return CheckedTritonKernel(kernel, ask_for(checks))
    if kernels.front_end_of(kernel) is None:
        raise TypeError(
            "checked() takes a @cuda.jit kernel, a cupy.RawKernel or a Triton kernel, "
            f"not {kernel!r}"
        )
    prepare_simulator()
    uses_virtual_gpu()  # The program may allocate before it launches.
    if kernel.targetoptions.get("device"):
        raise TypeError(
            f"{kernel.__name__!r} is a device function; give checked() the kernel that calls it"
        )
    return CheckedKernel(kernel, ask_for(checks))
