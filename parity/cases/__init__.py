"""The inputs: families of arrays, built from their names alone."""
