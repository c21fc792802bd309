"""Code generation shared by the CPU and numba-cuda, which both lower Numba IR to LLVM."""
