"""Keeps the values of one batch of each call, if the user asked for them."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from typing import Any

from . import settings
from .arrays import Backend

ARE_WANTED = bool(os.environ.get(settings.VALUES))
MOST_KEPT = 1 << 21  # elements of an array


class Kept:
    """The latest of a call's largest batches."""

    def __init__(self) -> None:
        self._size = 0

    def update(self, tensors: dict[str, Any], backend: Backend) -> str:
        """Gives the name of its file, which is missing if the values could not be kept."""
        import numpy as np

        name = f"{os.getpid()}-{id(self)}.npz"
        path = os.path.join(os.environ[settings.FOLDER], name)
        tensors = {key: tensor for key, tensor in tensors.items() if "weight" not in key}
        if (size := _largest(tensors)) >= self._size:
            with suppress(Exception):  # the script must go on as it would have
                arrays: dict[str, Any] = {
                    key: np.asarray(backend.values(each)).astype(float) for key, each in _first_rows(tensors).items()
                }
                np.savez(f"{path}.new.npz", **arrays)
                os.replace(f"{path}.new.npz", path)  # a process may be killed at any time
                self._size = size
        return name


def _largest(tensors: dict[str, Any]) -> int:
    return max((math.prod(each.shape) for each in tensors.values()), default=0)


def _first_rows(tensors: dict[str, Any]) -> dict[str, Any]:
    while _largest(tensors) > MOST_KEPT:
        if any(each.shape[0] == 1 for each in tensors.values()):
            raise ValueError("one sample is too large")
        tensors = {key: each[: each.shape[0] // 2] for key, each in tensors.items()}
    return tensors
