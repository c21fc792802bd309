"""Proves accesses to be in bounds from what a launch knows: its grid, shapes and numbers.

A front end reduces a kernel to a `Sketch`. `proof.prove` follows that with the values of one
launch, and gives the sites that need no guard. It also gives the few inequalities that it has
relied on, so that a later launch only has to test those.
"""
