"""The reference's matrix products."""

import numpy as np

from .formats import Array

THREADED = 1 << 26  # multiplications


def product(left: Array, right: Array) -> Array:
    """left @ right. BLAS's threads spin after each call and take the workers' cores, so small ones do without it."""
    return np.asarray(np.einsum("ij,jk->ik", left, right, optimize=left.size * right.shape[1] > THREADED))
