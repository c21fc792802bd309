"""The CPU back end: Numba code on a pool of threads."""
