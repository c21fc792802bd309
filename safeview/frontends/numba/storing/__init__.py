"""Lets the disk cache keep the builds of Numba kernels."""
