"""The ways to start checked code."""
