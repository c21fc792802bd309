"""Finds out whether the program has taught Numba a new meaning for something of a library's.

Such code, like an `@overload` of `len`, can reach any kernel without being captured. An extension
for the program's own function or type cannot: a kernel that captures one is refused for that.
"""

import enum
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from ....cache.keys import Uncacheable

# Their versions, or Python's, are in the key. A class that Numba makes claims to be of `abc`.
_LIBRARIES = frozenset(
    {"abc", "builtins", "cmath", "enum", "math", "operator", "_operator"}
    | {"llvmlite", "numba", "numba_cuda", "numba_cuda_mlir", "numpy", "safeview"}
)
_COPIES_OF_NUMBA = ("numba.core", "numba.cuda", "numba_cuda_mlir.numba_cuda")
_REGISTRY_NAMES = ("registry", "builtin_registry", "typing_registry", "lowering_registry")
_TABLES = ("globals", "functions", "attributes", "getattrs", "setattrs", "casts", "constants")
_DESCRIPTORS = {
    "numba.core.registry": "cpu_target",
    "numba.cuda.descriptor": "cuda_target",
    "numba_cuda_mlir.descriptor": "mlir_target",
}
# By a table's id: the table, and how many of its entries are known to be harmless.
_examined: dict[int, tuple[list[Any], int]] = {}


def is_library_module(name: object) -> bool:
    return str(name).partition(".")[0] in _LIBRARIES


def require_none() -> None:
    for registry in _registries():
        for name in _TABLES:
            if isinstance(table := getattr(registry, name, None), list):
                _, done = _examined.get(id(table), (table, 0))
                for entry in (new := table[done:]):
                    _examine(entry)
                _examined[id(table)] = table, done + len(new)
    _require_libraries_own(_hooks())


def _registries() -> Iterator[object]:
    for name, module in list(sys.modules.items()):
        if name.startswith("numba"):
            yield from filter(None, map(getattr(module, "__dict__", {}).get, _REGISTRY_NAMES))
    # A package can also install a registry of its own.
    for module_name, name in _DESCRIPTORS.items():
        if descriptor := getattr(sys.modules.get(module_name), name, None):
            for context in list(vars(descriptor).values()):
                yield from list(getattr(context, "_registries", ()))


def _hooks() -> Iterator[object]:
    """The classes and functions that see every kernel's IR, or give a type to a plain value."""
    for package in _COPIES_OF_NUMBA:
        core = package if package.endswith("core") else f"{package}.core"
        if rewrites := sys.modules.get(f"{core}.rewrites.registry"):
            for classes in list(rewrites.rewrite_registry.rewrites.values()):
                yield from classes
        if typeof := sys.modules.get(f"{package}.typing.typeof"):
            for kind, function in list(typeof.typeof_impl.registry.items()):
                if not is_foreign(kind) or issubclass(kind, tuple | enum.Enum | BaseException):
                    yield function
    if planners := sys.modules.get("numba_cuda_mlir._whole_function_planners"):
        yield from planners._planner_registry._planners


def _examine(entry: Any) -> None:
    code: list[object]
    if isinstance(entry, type):  # A typing template.
        code, subjects = [entry], [getattr(entry, "key", None)]
    elif isinstance(entry[0], FunctionType) and isinstance(entry[-1], tuple):  # A lowering.
        code, subjects = [entry[0]], [*entry[1:-1], *entry[-1]]
    else:  # A global and its type.
        code, subjects = [entry[1], *getattr(entry[1], "templates", ())], [entry[0]]
    if not any(map(is_foreign, subjects)):
        _require_libraries_own(code)


def _require_libraries_own(code: Iterable[object]) -> None:
    """Numba's decorators keep the user's function in a class, or in a wrapper's closure."""
    pending, seen = list(code), set()
    for each in pending:
        if id(each) in seen:
            continue
        seen.add(id(each))
        if is_foreign(each):
            raise Uncacheable(f"the program has extended Numba with {each!r}")
        if isinstance(each, type):
            members = [getattr(member, "__func__", member) for member in vars(each).values()]
        else:
            members = list(_cell_contents(each)) if isinstance(each, FunctionType) else []
        pending += (member for member in members if isinstance(member, FunctionType))


def _cell_contents(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            continue


def is_foreign(value: object) -> bool:
    """Whether it is not a library's. A wrapper can copy `__module__`, but not `__globals__`."""
    if isinstance(value, FunctionType):
        return not is_library_module(value.__globals__.get("__name__"))
    return not is_library_module(getattr(value, "__module__", None) or type(value).__module__)
