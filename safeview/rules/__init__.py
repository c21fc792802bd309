"""What counts as a fault, as plain Python that every back end compiles."""
