"""Everything that touches a compiler or a driver."""
