"""The environment variables of a worker. docs/limits.md lists them."""

import os
import re
import tempfile
from pathlib import Path

import autograd

from ..adapters import ADAPTERS
from ..adapters.base import Host
from ..machine import CACHE, gpus
from ..worker.launch import LENT

# Settings for every worker. The user's own values win.
DEFAULTS = {
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # frameworks share a GPU
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "OMP_WAIT_POLICY": "PASSIVE",  # and the cores
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "JAX_COMPILATION_CACHE_DIR": str(CACHE / "jax"),  # compiled code, never results
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
}

# The user's values of these never reach a worker, since each would make right answers fail.
WITHHELD = (
    # Each check sets its own precision, mode and device.
    "JAX_ENABLE_X64",
    "JAX_EXPLICIT_X64_DTYPES",
    "JAX_DEFAULT_DTYPE_BITS",
    "KERAS_X64_MODE",
    "JAX_DISABLE_JIT",
    "JAX_PLATFORMS",
    "JAX_PLATFORM_NAME",
    "JAX_DEFAULT_DEVICE",
    "KERAS_TORCH_DEVICE",
    # These raise on what checks do on purpose, such as passing NaN, broadcasting and mixing dtypes.
    "JAX_DEBUG_NANS",
    "JAX_DEBUG_INFS",
    "JAX_CHECK_STATIC_INDICES",
    "JAX_NUMPY_RANK_PROMOTION",
    "JAX_NUMPY_DTYPE_PROMOTION",
    "JAX_TRANSFER_GUARD",
    "JAX_TRANSFER_GUARD_HOST_TO_DEVICE",
    "JAX_TRANSFER_GUARD_DEVICE_TO_DEVICE",
    "JAX_TRANSFER_GUARD_DEVICE_TO_HOST",
    # This one needs Flax, and concerns layers.
    "KERAS_NNX_ENABLED",
)

# A worker that serves one check after another takes its caller's variables each time, except for these.
RESERVED = frozenset([*DEFAULTS, *WITHHELD, LENT, "KERAS_HOME", "KERAS_BACKEND", "CUDA_VISIBLE_DEVICES"])


def variables(adapter: Host, device: str, lane: int, scratch: Path) -> dict[str, str]:
    chosen = DEFAULTS | {name: value for name, value in os.environ.items() if name not in WITHHELD}
    chosen[LENT] = str(Path(autograd.__file__).parents[1])
    # Keras writes a config file when it is first imported: keep it away from the user's.
    chosen["KERAS_HOME"] = tempfile.mkdtemp(dir=scratch)
    if adapter.backend == "tensorflow":  # which imports Keras, whether it is used or not
        chosen["KERAS_BACKEND"] = "tensorflow"
    if device == "cuda" and len(gpus()) > 1:
        chosen["CUDA_VISIBLE_DEVICES"] = gpus()[lane]
    # JAX takes memory on every GPU that it sees. A user's module may need one as it is imported, on any worker.
    if _hidden_from_jax() or (device == "cpu" and adapter.name in ADAPTERS):
        chosen["JAX_PLATFORMS"] = "cpu"
    return chosen | dict(adapter.environment)


def scouting(adapter: Host, device: str, lane: int, usual: dict[str, str]) -> dict[str, str] | None:
    """The first CPU worker says whether its framework sees a GPU. These variables let it look, if the usual do not."""
    if (adapter.backend, device, lane) != ("jax", "cpu", 0) or "JAX_PLATFORMS" not in usual or _hidden_from_jax():
        return None
    return {name: value for name, value in usual.items() if name != "JAX_PLATFORMS"}


def hiding_gpu(adapter: Host) -> str:
    """The user's setting that hides every GPU from this implementation; empty if there is none."""
    return _hidden_from_jax() if adapter.backend == "jax" else _hidden_from_all()


def _hidden_from_all() -> str:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "" if visible is None or gpus() else f"CUDA_VISIBLE_DEVICES={visible!r}"


def _hidden_from_jax() -> str:
    for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME"):
        platforms = os.environ.get(name, "")
        if platforms and not re.search("cuda|gpu", platforms.lower()):
            return f"{name}={platforms!r}"
    return _hidden_from_all()
