"""Where every entry's example has been run. There, an example that does not show its entry fails."""

from ..model.versions import Versions
from .cause import Cause

VERIFIED: dict[str, tuple[dict[str, str], ...]] = {
    "cpu": (
        {"torch": "2.13.0", "tensorflow": "2.22.1", "keras": "3.16.0", "jax": "0.12.2", "optax": "0.2.9"},
        {"keras": "3.16.0", "jax": "0.10.2", "optax": "0.2.9"},
        {"torch": "2.16.0", "keras": "3.16.0"},
        {"torch": "2.11.0", "keras": "3.16.0", "jax": "0.11.2", "optax": "0.2.9"},
        {"torch": "2.0.1"},
        {"tensorflow": "2.15.1", "keras": "2.15.0"},
    ),
    "cuda": (),
}


def claimed(versions: Versions, device: str) -> bool:
    packages = [name for name in versions if name != "numpy"]
    return any(all(known.get(name) == versions.release(name) for name in packages) for known in VERIFIED[device])


def should_show(entry: Cause, implementation: str, versions: Versions, device: str) -> bool:
    """Whether the entry says that its example shows it here."""
    among = entry.shown_by or entry.implementations
    return implementation in among and device in entry.shown_on and versions.meet(*entry.shown_in)
