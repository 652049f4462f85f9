"""Settings that make a process faster, and move no result."""

import gc

import numpy as np


def reuse_freed_memory() -> None:
    """glibc faults in fresh pages for every large array, until it has seen one this large freed."""
    np.empty(31 << 20, np.uint8)


def collect_rarely() -> None:
    """For after the imports, which make millions of objects that stay."""
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
