"""The releases that an interpreter has, from their metadata. No framework is imported."""

import json
import subprocess
import sys

from ...errors import ParityError
from ...model.versions import Versions

# By module, the distributions that may hold it.
DISTRIBUTIONS = {
    "torch": ["torch"],
    "tensorflow": [
        "tensorflow",
        "tensorflow-cpu",
        "tensorflow-macos",
        "tensorflow-rocm",
        "tf-nightly",
        "tf-nightly-cpu",
    ],
    "keras": ["keras", "keras-nightly"],
    "jax": ["jax"],
    "optax": ["optax"],
}
_PROGRAM = f"""
import json, sys
sys.path[:] = filter(None, sys.path)
from importlib import metadata
found = {{}}
for module, names in {DISTRIBUTIONS!r}.items():
    for name in names:
        try:
            found.setdefault(module, metadata.version(name))
        except metadata.PackageNotFoundError:
            pass
print(json.dumps(found))
"""


def installed(python: str | None = None) -> Versions:
    python = python or sys.executable
    try:
        done = subprocess.run([python, "-c", _PROGRAM], capture_output=True, text=True, check=True, timeout=60)
        return Versions(json.loads(done.stdout.splitlines()[-1]))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it did not answer as Python 3.9 or later would"
        raise ParityError(f"cannot read the packages of {python}: {reason}") from None
