"""CUDA C++: its compilers, its declarations, and where the user wrote it."""
