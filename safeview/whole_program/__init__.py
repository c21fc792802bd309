"""Checks every kernel of a program and of its child processes, with no edits to it."""
