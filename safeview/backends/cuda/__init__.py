"""The GPU back end: numba-cuda and the CUDA driver."""
