"""A script: copies the tensors of a .pt file into an .npz file, loading weights only."""

from __future__ import annotations

import sys
import zipfile
from collections.abc import Iterator
from typing import Any

BFLOAT16 = [("bfloat16", "i2")]  # NumPy has no such dtype, so its bits are stored under this one


def tensors(content: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if hasattr(content, "detach"):
        yield name or "tensor", content.detach()
    elif isinstance(content, (dict, list, tuple)):
        for key, item in content.items() if isinstance(content, dict) else enumerate(content):
            yield from tensors(item, f"{name}.{key}" if name else str(key))


def main(source: str, target: str) -> None:
    import numpy as np
    import torch

    if torch.__version__ < (2, 6):
        sys.exit("loading weights only is safe from torch 2.6; save the tensor as .npy instead")
    try:
        content = torch.load(source, "cpu", weights_only=True)
    except Exception:
        sys.exit("it is damaged, or holds other objects than tensors, which are never loaded")
    with zipfile.ZipFile(target, "w") as archive:
        for name, tensor in tensors(content):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if tensor.dtype is torch.bfloat16:
                    np.save(member, tensor.view(torch.int16).numpy().view(BFLOAT16))
                elif "float8" in str(tensor.dtype):  # float32 holds every such number
                    np.save(member, tensor.float().numpy().view([(str(tensor.dtype).split(".")[-1], "f4")]))
                else:
                    np.save(member, tensor.numpy())


if __name__ == "__main__":
    main(*sys.argv[1:])
