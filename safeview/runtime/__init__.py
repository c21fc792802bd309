"""The fault log: what a kernel writes to it, and how the host reads and raises it."""
