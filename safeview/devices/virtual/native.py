"""Compiles LLVM IR for this CPU, and a small part of Python to LLVM IR.

The scheduler is written in that Python. Numba would take seconds to compile it in each process.
All its values are 64-bit integers, and `address[n]` is the n-th word from an address.
"""

import ast
import ctypes
import functools
import inspect
import re
import threading
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from llvmlite import binding as llvm

from ...cache import versions
from ...cache.keys import Uncacheable
from ...cache.results import remembered
from .llvm_text import METADATA, Code, Value

_OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "sdiv", ast.Mod: "srem"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
    **{ast.LShift: "shl", ast.RShift: "ashr"},
}
_COMPARISONS = {
    **{ast.Eq: "eq", ast.NotEq: "ne"},
    **{ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge"},
}
_HOST_ADDRESS = re.compile(r"i64 \d{14,15}\b")
_lock = threading.RLock()


def when_dropped(owner: object, release: Callable[..., object], *arguments: object) -> None:
    """But not once Python is exiting, when a kernel may still be running."""
    weakref.finalize(owner, release, *arguments).atexit = False


class MachineCode:
    """Its functions can be called for as long as it lives."""

    def __init__(self, text: str, is_optimised: bool = True) -> None:
        with _lock:
            # The argument turns on the type `ptr` in llvmlite 0.44. Later ones ignore it.
            context = llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))
            machine = _target().create_target_machine(
                llvm.get_host_cpu_name(), _features(), opt=int(is_optimised), jit=True
            )
            code = remembered(
                lambda: _inputs(text, is_optimised),
                lambda: _object_code(text, is_optimised, machine, context),
            )
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", context), machine)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            when_dropped(self, _close, self._engine, context)

    def address_of(self, name: str) -> int:
        return int(self._engine.get_function_address(name))


def _inputs(text: str, is_optimised: bool) -> object:
    if _HOST_ADDRESS.search(text):
        raise Uncacheable("no other process would have this text")
    cpu = llvm.get_process_triple(), llvm.get_host_cpu_name(), _features()
    return versions.of_package("llvmlite"), cpu, is_optimised, text


def _object_code(
    text: str, is_optimised: bool, machine: llvm.TargetMachine, context: llvm.ContextRef
) -> bytes:
    header = f'target triple = "{machine.triple}"\n'
    header += f'target datalayout = "{machine.target_data}"\n'
    with llvm.parse_assembly(header + text + METADATA, context) as module:
        module.verify()
        if is_optimised:
            _optimise(module, machine)
        return machine.emit_object(module)


def _close(engine: llvm.ExecutionEngine, context: llvm.ContextRef) -> None:
    """The garbage collector could take the context first, which holds the engine's module."""
    engine.close()
    context.close()


@functools.cache
def _target() -> llvm.Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)  # For `exp2f` and its like.
    return llvm.Target.from_triple(llvm.get_process_triple())


@functools.cache
def _features() -> str:
    return str(llvm.get_host_cpu_features().flatten())


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    # NVIDIA's compiler has already unrolled the loops.
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    # A thread's status is then tested where it is known, and not after each thread.
    passes.add_jump_threading_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, builder)


class Builtin:
    """A function for native Python that is given as the code to emit."""

    def __init__(self, emit: Callable[..., Value]) -> None:
        self.emit = emit

    def __call__(self, *arguments: object) -> int:
        raise TypeError(f"{self.emit.__name__} only exists in compiled code")


@functools.cache
def python_to_llvm(module: ModuleType, linkage: str = "") -> tuple[str, dict[str, str]]:
    """The definitions of a module's functions, and the declarations that they need."""
    tree = ast.parse(inspect.getsource(module))
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    declarations = {function.name: "" for function in functions}
    texts = [_Function(vars(module), declarations).define(each, linkage) for each in functions]
    return "".join(texts), declarations


class _Function:
    def __init__(self, names: dict[str, Any], declarations: dict[str, str]) -> None:
        self._names, self._code = names, Code(declarations)
        self._variables: dict[str, Value] = {}

    def define(self, function: ast.FunctionDef, linkage: str) -> str:
        names = [argument.arg for argument in function.args.args]
        for name in names:
            self._place(ast.Name(name)).store(Value(self._code, "i64", f"%{name}"))
        self._run(function.body[bool(ast.get_docstring(function)) :])
        self._code.emit("ret i64 0")
        linkage = "internal" if function.name.startswith("_") else linkage
        parameters = ", ".join(f"i64 %{name}" for name in names)
        return self._code.define(f"{linkage} i64 @{function.name}({parameters})")

    def _run(self, statements: list[ast.stmt]) -> None:
        code = self._code
        for statement in statements:
            match statement:
                case ast.Assign(targets, value):
                    result = self._value(value)
                    for target in targets:
                        self._place(target).store(result)
                case ast.AugAssign(target, operator, value):
                    result = self._value(ast.BinOp(target, operator, value))
                    self._place(target).store(result)
                case ast.Expr(value):
                    self._value(value)
                case ast.Return(value) if value:
                    code.leave(f"ret {self._value(value)}")
                case ast.If(test, body, otherwise):
                    condition = self._truth(test)
                    with code.when(condition):
                        self._run(body)
                    with code.when(~condition):
                        self._run(otherwise)
                case ast.While(test, body, []):
                    code.fall_into(start := code.new_label())
                    with code.when(self._truth(test)):
                        self._run(body)
                        code.leave(f"br label %{start}")
                case ast.For(target, ast.Call(ast.Name("range"), [end]), body, []):
                    count = self._value(end)
                    with code.when(count.test("sgt", 0)), code.repeat(count) as number:
                        self._place(target).store(number)
                        self._run(body)
                case _:
                    raise SyntaxError(f"native Python has no `{ast.unparse(statement)}`")

    def _place(self, target: ast.expr) -> Value:
        if isinstance(target, ast.Subscript):
            return self._value(target.value).as_pointer().at(self._value(target.slice), "i64")
        assert isinstance(target, ast.Name)
        if target.id not in self._variables:
            self._variables[target.id] = self._code.variable("i64")
        return self._variables[target.id]

    def _truth(self, node: ast.expr) -> Value:
        return self._value(node).test("ne", 0)

    def _value(self, node: ast.expr) -> Value:
        """Both sides of `and` and `or` are evaluated, so they must have no effects."""
        code = self._code
        match node:
            case ast.Constant(int(number)):
                return code.integer(number)
            case ast.Name(name) if name not in self._variables:
                return code.integer(self._names[name])
            case ast.Attribute(ast.Name(module), name):
                return code.integer(getattr(self._names[module], name))
            case ast.Name() | ast.Subscript():
                return self._place(node).load("i64")
            case ast.BinOp(left, operator, right):
                return self._value(left).apply(_OPERATORS[type(operator)], self._value(right))
            case ast.Compare(left, [comparison], [right]):
                name = _COMPARISONS[type(comparison)]
                return self._value(left).test(name, self._value(right)).resized(64)
            case ast.BoolOp(operator, values):
                name = "and" if isinstance(operator, ast.And) else "or"
                truths = map(self._truth, values)
                return functools.reduce(lambda a, b: a.apply(name, b), truths).resized(64)
            case ast.UnaryOp(ast.Not(), operand):
                return (~self._truth(operand)).resized(64)
            case ast.UnaryOp(ast.Invert(), operand):
                return ~self._value(operand)
            case ast.IfExp(test, yes, no):
                result, condition = code.variable("i64"), self._truth(test)
                with code.when(condition):
                    result.store(self._value(yes))
                with code.when(~condition):
                    result.store(self._value(no))
                return result.load("i64")
            case ast.Call(ast.Name("min" | "max" as name), [one, other]):
                return self._value(one).intrinsic(f"s{name}", self._value(other))
            case ast.Call(ast.Name(name), arguments):
                if isinstance(builtin := self._names[name], Builtin):
                    return builtin.emit(*map(self._value, arguments))
                return code.call(name, "i64", *map(self._value, arguments))
        raise SyntaxError(f"native Python has no `{ast.unparse(node)}`")
