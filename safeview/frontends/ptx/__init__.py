"""Checks kernels that arrive as PTX: those of CUDA C++ and Triton. It needs no Numba."""
