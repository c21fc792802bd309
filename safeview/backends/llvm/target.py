"""What the adapter of a compiler that lowers to LLVM must supply."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, suppress
from types import FunctionType
from typing import Any

from numba.core.cpu_options import ParallelOptions
from numba.core.errors import NumbaError
from numba.core.targetconfig import ConfigStack

from ...instrument.closures import Path
from ...runtime import machine


class Target(ABC):
    name: str
    # Whether one thread runs a row of a for_each's indices in a loop.
    runs_rows = False
    # The compiler's own copies of Numba's modules and classes.
    ir: Any
    ir_utils: Any
    inline_closurecall: Any
    interpreter: Any
    typeinfer: Any
    typing_error: type[Exception]
    from_dtype: Any
    compiler_lock: Any
    typing_context: Any
    target_context: Any

    @abstractmethod
    def translate(self, function: FunctionType) -> Any:
        """The function's IR."""

    def inline_inner_functions(self, func_ir: Any) -> None:
        self.inline_closurecall.InlineClosureCallPass(func_ir, ParallelOptions(False)).run()

    @abstractmethod
    def pipeline(self, args: Any, return_type: Any, options: dict[str, Any], inline: bool) -> Any:
        """A Numba pipeline whose lowering is a `CheckedLowering`."""

    @abstractmethod
    def run(self, pipeline: Any, func_ir: Any) -> Any:
        """Runs a pipeline, and returns Numba's compile result."""

    def typing(self, state: Any) -> AbstractContextManager[Any]:
        """The surroundings that type inference has inside a pipeline."""
        return ConfigStack().enter(state.flags.copy())

    def known_types(self, state: Any) -> dict[str, Any]:
        """The types that can be inferred in a function which does not type as a whole."""
        # Not Numba's partial inference: numba-cuda's lets the errors of shared types escape.
        inferer = self.typeinfer.TypeInferer(state.typingctx, state.func_ir, None)
        frame = (state.targetctx.target, inferer, state.func_id, state.args)
        with suppress(Exception), self.typing(state), state.typingctx.callstack.register(*frame):
            for at, name in enumerate(state.func_ir.arg_names):
                inferer.seed_argument(name, at, state.args[at])
            inferer.build_constraint()
            before = None
            while (now := inferer.get_state_token()) != before:
                before = now
                for constraint in inferer.constraints.constraints:
                    with suppress(Exception):
                        constraint(inferer)
        return {name: found.type for name, found in inferer.typevars.items() if found.defined}

    @abstractmethod
    def link(self, root: Any, is_strided: bool) -> Any:
        """The kernel that runs a compiled `Unit`."""

    @abstractmethod
    def atomic(self, name: str) -> tuple[Any, Path]:
        """A global, and the attributes that lead from it to the compiler's `atomic.<name>`."""

    @abstractmethod
    def operation(self, name: str) -> Any:
        """The `Primitive` for one of `runtime.machine`."""

    @abstractmethod
    def declare(self, module: Any, fndesc: Any) -> Any:
        """The LLVM function that a descriptor stands for."""

    @abstractmethod
    def call_convention(self, fndesc: Any) -> Any: ...

    @abstractmethod
    def call_recorder(self, lowering: Any, compiled: Any, report: Any) -> None:
        """Calls the compiled `recorder.record` in a way that keeps it out of the caller's code."""

    @abstractmethod
    def stop_thread(self, builder: Any) -> None:
        """Ends the current block with code that ends the thread."""

    @abstractmethod
    def raised_in(self, lowering: Any, block: Any) -> tuple[type, Any] | None:
        """The class and arguments of the exception that Numba raises in an LLVM block."""

    def grid_geometry(self, lowering: Any) -> tuple[Any, ...]:
        """The thread's number in its block, the block's size, and the number of blocks."""
        raise NotImplementedError(f"the {self.name} has no grid")

    def substitute(self, value: Any) -> Any:
        return self.operation(value.name) if isinstance(value, machine.Operation) else None

    def element_type(self, dtype: Any) -> Any:
        try:
            found = self.from_dtype(dtype)
            self.target_context.get_data_type(found)
        except (NumbaError, NotImplementedError, ValueError):
            raise ValueError(f"Numba does not support {dtype} on the {self.name}") from None
        return found

    def can_type(self, value: Any) -> bool:
        self.typing_context.refresh()
        try:
            self.typing_context.resolve_value_type(value)
        except ValueError:
            return False
        return True

    def call(self, builder: Any, fndesc: Any, args: list[Any]) -> tuple[Any, Any]:
        """Calls a compiled function, and returns its status and its result."""
        callee = self.declare(builder.module, fndesc)
        convention = self.call_convention(fndesc)
        return convention.call_function(builder, callee, fndesc.restype, fndesc.argtypes, args)


def with_pass(pipelines: list[Any], old: type, new: type) -> list[Any]:
    """Numba's pass managers, with one pass exchanged."""
    (manager,) = pipelines
    at = [implementation for implementation, _ in manager.passes].index(old)
    manager.passes[at] = (new, manager.passes[at][1])
    manager.finalize()
    return pipelines
