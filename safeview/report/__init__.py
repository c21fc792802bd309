"""Faults as text."""
