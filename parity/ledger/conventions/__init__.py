"""Differences by design. Each is asserted wherever its condition holds."""

from . import batches, distances, probabilities

CONVENTIONS = (*batches.CONVENTIONS, *probabilities.CONVENTIONS, *distances.CONVENTIONS)
