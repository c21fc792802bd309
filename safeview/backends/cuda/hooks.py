"""Intercepts numba-cuda's launches and resets."""

from collections.abc import Callable
from typing import Any

from numba.cuda.cudadrv.driver import Context
from numba.cuda.dispatcher import CUDADispatcher, ForAll

Arguments = tuple[Any, ...]


def intercept(
    is_wanted: Callable[[Any, Arguments], bool],
    launch: Callable[[Any, Any, Arguments], None],
) -> None:
    """Hands the wanted launches to `launch`, with their configuration or their `ForAll`."""
    plain_call, plain_for_all = CUDADispatcher.call, ForAll.__call__

    def call(dispatcher: Any, args: Arguments, config: Any) -> Any:
        __tracebackhide__ = True
        if is_wanted(dispatcher, args):
            return launch(dispatcher, config, args)
        return plain_call(dispatcher, args, config)

    def for_all(config: Any, *args: Any) -> Any:
        __tracebackhide__ = True
        if is_wanted(config.dispatcher, args):
            return launch(config.dispatcher, config, args)
        return plain_for_all(config, *args)

    CUDADispatcher.call, ForAll.__call__ = call, for_all


def before_reset(callback: Callable[[int], None]) -> None:
    """`callback` gets a GPU's ordinal while its memory still exists, as in `cuda.close()`."""
    plain_reset = Context.reset

    def reset(context: Any) -> None:
        callback(int(context.device.id))
        plain_reset(context)

    Context.reset = reset
