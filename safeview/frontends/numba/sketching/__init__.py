"""Reduces typed IR to a sketch for the prover. Whatever it does not understand becomes unknown."""
