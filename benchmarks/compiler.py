"""The CUDA compiler that is measured: the one that SAFEVIEW_COMPILER names, or the default."""

import os

from safeview.libraries.compilers import MLIR, default

IS_MLIR = default() == MLIR
os.environ["SAFEVIEW_COMPILER"] = default().name  # For `for_each`, and for child processes.

if IS_MLIR:
    from numba_cuda_mlir import cuda
    from numba_cuda_mlir.types import float32, int32
else:
    from numba import cuda, float32, int32

__all__ = ["IS_MLIR", "cuda", "float32", "int32"]
