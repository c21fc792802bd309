"""numba-cuda-mlir has no simulator, so a program that imports it is given Numba's."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ..compilers import MLIR

# The simulator's module for each prefix, longest first.
_STAND_INS = {
    "cuda.types": "numba.core.types",
    "numba_cuda.types": "numba.core.types",
    "types": "numba.core.types",
    "cuda": "numba.cuda",
    "numba_cuda": "numba.cuda",
}
_ONLY_IN_MLIR = ("experimental", "inline_ptx", "intrin", "tensor_map", "vector")


def redirect() -> None:
    if _finder not in sys.meta_path and not is_too_late():
        sys.meta_path.insert(0, _finder)


def is_too_late() -> bool:
    return MLIR.module in sys.modules and sys.modules[MLIR.module].__loader__ is not _finder


def lacks(feature: str) -> str:
    return f"{feature} needs a GPU; Numba's simulator, which stands in for {MLIR.name}, lacks it"


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_ours = name.partition(".")[0] == MLIR.module
        return ModuleSpec(name, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name == MLIR.module:
            vars(module).update(__version__=MLIR.tested[-1], __getattr__=_top_level_name)
            vars(importlib.import_module("numba.cuda"))["__getattr__"] = _cuda_name
        else:
            sys.modules[name] = _stand_in(name)


def _stand_in(name: str) -> ModuleType:
    inside = name.partition(".")[2]
    for prefix, replacement in _STAND_INS.items():
        if f"{inside}.".startswith(f"{prefix}."):
            try:
                return importlib.import_module(replacement + inside.removeprefix(prefix))
            except ImportError:
                break
    raise ImportError(lacks(name), name=name)


def _top_level_name(name: str) -> Any:
    if name in ("carray", "farray"):
        return getattr(importlib.import_module("numba"), name)
    if name not in _STAND_INS:
        raise AttributeError(lacks(f"{MLIR.module}.{name}"))
    return importlib.import_module(f"{MLIR.module}.{name}")


def _cuda_name(name: str) -> Any:
    # An AttributeError would become an ImportError that names `numba.cuda`.
    if name in _ONLY_IN_MLIR:
        raise NotImplementedError(lacks(f"cuda.{name}"))
    cuda, types = sys.modules["numba.cuda"], sys.modules["numba.core.types"]
    if name in ("local_array", "shared_array"):
        return getattr(cuda, name.removesuffix("_array")).array
    if name in ("types", *types.__all__):
        return getattr(types, name, types)
    raise AttributeError(f"module 'numba.cuda' has no attribute {name!r}")


_finder: Any = _Finder()
