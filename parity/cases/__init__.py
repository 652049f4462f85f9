"""The inputs: families of arrays, built from their names alone."""

# Importing these registers their families.
from . import embeddings, fixtures, hard, sequences, sizes, thresholds, training  # noqa: F401
