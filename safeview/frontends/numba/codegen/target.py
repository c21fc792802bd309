"""What the adapter of a compiler must supply."""

import importlib
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ....abi import machine
from ....abi.arguments import ArrayKind
from ....abi.machine import Word
from ....abi.parameters import Parameter
from ..captures.closures import Path
from ..captures.plain_numba import is_numba_type, translate_type
from ..nodes import CompileResult, FunctionIr, NumbaType
from .callees import WordOperation, callee_of

_COMMON_OPERATIONS = {
    "scramble": lambda builder, word: builder.mul(word, builder.word(machine.GOLDEN_RATIO))
}


class Target(ABC):
    name: str
    # Its name in the table of patches.
    library: str
    # Whether threads run in blocks, which have shared memory.
    has_blocks = True
    # Whether an operation on whole arrays repeats an axis of one element, as NumPy does.
    stretches_axes = True
    # The code of each operation of `abi.machine`.
    operations: dict[str, Callable[..., Word | None]]
    types: ModuleType
    templates: ModuleType
    typing_context: Any
    target_context: Any

    def __init__(self, package: str, compiler: ModuleType) -> None:
        """Each compiler has its own copy of Numba's modules, below `package`."""

        def core(name: str) -> ModuleType:
            return importlib.import_module(f"{package}.core.{name}")

        self.ir, self.ir_utils, self.analysis = core("ir"), core("ir_utils"), core("analysis")
        self.inline_closurecall, errors = core("inline_closurecall"), core("errors")
        self.numba_error, self.typing_error = errors.NumbaError, errors.TypingError
        self._typeinfer, self._config = core("typeinfer"), core("targetconfig")
        self.compiler_lock = core("compiler_lock").global_compiler_lock
        self.from_dtype = importlib.import_module(f"{package}.np.numpy_support").from_dtype
        self.translate: Callable[[FunctionType], FunctionIr] = compiler.run_frontend

    @abstractmethod
    def inline_inner_functions(self, func_ir: FunctionIr) -> None: ...

    @abstractmethod
    def pipeline(
        self,
        args: tuple[NumbaType, ...],
        return_type: NumbaType | None,
        options: dict[str, Any],
        inline: bool,
        is_entry: bool,
    ) -> Any:
        """A pipeline with a `CheckedLowering`. With `is_entry`, the function is the kernel."""

    def infer_types(self, pipeline: Any, func_ir: FunctionIr) -> None:
        """Runs a pipeline's passes up to the lowering, which must wait for the prover.

        The compiler runs what `define_pipelines` gives, until the state has a result.
        """
        pipeline.state.func_ir = func_ir
        (manager,) = pipeline.define_pipelines()
        end = [each._name for each, _ in manager.passes].index("annotate_types") + 1
        manager.passes, later = manager.passes[:end], manager.passes[end:]
        pipeline.define_pipelines, pipeline.state.cr = lambda: [manager], True
        self._run(pipeline, func_ir)
        manager.passes, pipeline.state.cr = later, None

    def lower(self, pipeline: Any) -> CompileResult:
        """Runs the rest of the passes, and returns Numba's compile result."""
        return self._run(pipeline, pipeline.state.func_ir)

    def _run(self, pipeline: Any, func_ir: FunctionIr) -> CompileResult:
        with self.surroundings():
            return pipeline.compile_ir(func_ir)

    def surroundings(self) -> AbstractContextManager[object]:
        """What the compiler expects around all of its work."""
        return nullcontext()

    def known_types(self, state: Any) -> dict[str, NumbaType]:
        """The types that can be inferred in a function which does not type as a whole."""
        # Not Numba's partial inference: numba-cuda's lets the errors of shared types escape.
        inferer = self._typeinfer.TypeInferer(state.typingctx, state.func_ir, None)
        frame = (state.targetctx.target, inferer, state.func_id, state.args)
        with (
            suppress(Exception),
            self.surroundings(),
            self._config.ConfigStack().enter(state.flags.copy()),
            state.typingctx.callstack.register(*frame),
        ):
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
    def atomic(self, name: str) -> tuple[object, Path]:
        """A global, and the attributes that lead from it to the compiler's `atomic.<name>`."""

    @abstractmethod
    def array_type(self, kind: ArrayKind) -> NumbaType: ...

    @abstractmethod
    def array_parameter(self, found: NumbaType) -> Parameter: ...

    @abstractmethod
    def complex_format(self, part: str) -> str:
        """The `struct` format of a complex parameter, given that of one part."""

    def annotated(self, kernel: Any, args: tuple[NumbaType, ...]) -> tuple[NumbaType, ...]:
        """The types of a kernel's parameters, if the compiler heeds their annotations."""
        return args

    def substitute(self, value: object) -> object:
        """What stands for a library's value on this target, or None if it needs nothing."""
        if isinstance(value, machine.Operation):
            return WordOperation(
                value.name, self.types, (_COMMON_OPERATIONS | self.operations)[value.name]
            )
        is_foreign = is_numba_type(value) and not isinstance(value, self.types.Type)
        return self.own_type(value) if is_foreign else None

    def own_type(self, found: object) -> NumbaType:
        """This compiler's form of a type, which may be another's."""
        return translate_type(found, self.types, self.from_dtype)

    def element_type(self, dtype: np.dtype) -> NumbaType:
        try:
            found = self.from_dtype(dtype)
            with self.surroundings():
                self.target_context.data_model_manager.lookup(found).get_data_type()
        except (self.numba_error, KeyError, NotImplementedError, ValueError):
            raise ValueError(f"Numba does not support {dtype} on the {self.name}") from None
        return found

    def callee_name(self, function_type: NumbaType) -> str | None:
        """A library function's name, such as `atomic.add`; None for a checked helper."""
        if callee := callee_of(function_type):
            return None if callee.is_checked else callee.name
        if isinstance(function_type, self.types.NamedTupleClass):
            return None
        key = getattr(function_type, "typing_key", function_type)
        name = getattr(key, "__qualname__", None) or getattr(key, "__name__", None)
        name = name or str(getattr(key, "name", key))
        if name.startswith("atomic."):
            return name
        # A user's overload must not pass for the library function of the same name.
        is_python = inspect.isfunction(key)
        is_users = is_python and not str(key.__module__).startswith(("numba", "numpy"))
        return (f"{key.__module__}." if is_users else "") + name.rpartition(".")[2]

    def declared_space(self, function_type: NumbaType) -> str | None:
        """`shared` or `local`, for the function that declares such an array."""
        key = getattr(function_type, "typing_key", None)
        name = f"{getattr(key, '__module__', '')}.{getattr(key, '__qualname__', '')}"
        if callee := callee_of(function_type):
            name = callee.name
        found = re.search(r"\b(shared|local)\.array$", name)
        return found[1] if found else None

    def can_type(self, value: object) -> bool:
        self.typing_context.refresh()
        try:
            self.typing_context.resolve_value_type(value)
        except ValueError:
            return False
        return True
