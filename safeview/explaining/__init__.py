"""Leads from a fault to its mistake. All of it runs after the fault, on the host."""
