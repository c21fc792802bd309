"""Intercepts numba-cuda's launches."""

from collections.abc import Callable
from typing import Any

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
