"""Puts a test in front of each access of a kernel in PTX."""
