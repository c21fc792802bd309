"""Finds what a function captures and accesses, and rewrites its Numba IR."""
