"""The inputs: families of arrays, built from their names alone."""

# Importing these registers their families.
from . import fixtures, hard, sequences, sizes, thresholds, training  # noqa: F401
