"""Arrays that own or wrap device memory."""
