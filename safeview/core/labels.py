"""Names for launches, and the lines that they come from."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any, Self, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_OUR_FRAMES = (
    *("safeview.", "numba.cuda.dispatcher", "numba.cuda.simulator", "numba_cuda_mlir."),
    "numba.cuda.cudadrv.",
    *("cupyx.jit.", "triton.compiler.", "triton.runtime.", "triton.testing"),
)
_LIBRARIES = {
    *("contextlib", "ctypes", "cuda", "cupy", "cupy_backends", "cupyx", "numba", "numba_cuda"),
    *("numba_cuda_mlir", "safeview", "torch", "triton", "weakref"),
}
_open_labels: ContextVar[tuple[str, ...]] = ContextVar("safeview_labels", default=())


def current_label() -> str | None:
    labels = _open_labels.get()
    return "/".join(labels) if labels else None


def users_frame(skip: int = 0) -> FrameType:
    """The innermost that is not ours. `skip` of the caller's frames are known to be."""
    frame = sys._getframe(skip + 1)
    while _is_ours(frame.f_globals.get("__name__")) and (caller := frame.f_back):
        frame = caller
    return frame


@functools.lru_cache(1024)
def _is_ours(module: object) -> bool:
    return str(module).startswith(_OUR_FRAMES)


def programs_frame() -> FrameType:
    """The innermost that is in no GPU library, for calls that come through any of their code."""
    frame = sys._getframe(1)
    while is_library(frame.f_globals.get("__name__")) and (caller := frame.f_back):
        frame = caller
    return frame


@functools.lru_cache(1024)
def is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES and ".tests." not in str(module)


class KernelLabel:
    """Labels the launches made inside a `with` block or a decorated function.

    Without a text, the label is the name of the enclosing or decorated function. Labels nest
    as `outer/inner`, and are local to a thread or asyncio task.
    """

    def __init__(self, text: str | None = None) -> None:
        if not isinstance(text, str | None):
            hint = "; as a decorator, write @KernelLabel()" if callable(text) else ""
            raise TypeError(f"a label must be a str, not {type(text).__name__}{hint}")
        self._text = text
        self._enclosing_function = sys._getframe(1).f_code.co_name

    def __enter__(self) -> Self:
        text = self._enclosing_function if self._text is None else self._text
        _open_labels.set((*_open_labels.get(), text))
        return self

    def __exit__(self, *exception: object) -> None:
        _open_labels.set(_open_labels.get()[:-1])

    def __call__(self, function: Function) -> Function:
        # These two run their launches after the call has returned and the label has closed.
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                f"KernelLabel cannot decorate the generator {function.__name__!r}; "
                "put `with KernelLabel(...)` around its launches"
            )
        if hasattr(function, "py_func"):
            raise TypeError(
                f"KernelLabel decorates the host function that launches {function.__name__!r}, "
                "not the kernel itself"
            )
        label = KernelLabel(function.__name__ if self._text is None else self._text)

        def labelled(*args: object, **kwargs: object) -> object:
            with label:
                return function(*args, **kwargs)

        async def labelled_coroutine(*args: object, **kwargs: object) -> object:
            with label:
                return await function(*args, **kwargs)

        wrapper = labelled_coroutine if inspect.iscoroutinefunction(function) else labelled
        return cast(Function, functools.wraps(function)(wrapper))
