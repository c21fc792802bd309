"""Launches of kernels that take bare pointers. Their own library passes the arguments."""
