"""Which of the frameworks' public losses are checked, and why the others are not."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from ..adapters import ADAPTERS
from ..adapters.base import Adapter
from ..cases import space
from ..model.case import Spec
from ..model.versions import NEWEST
from .record import Run


class Unchecked(NamedTuple):
    reason: str
    names: tuple[str, ...]


def _in(module: str, names: str) -> tuple[str, ...]:
    return tuple(f"{module}.{name}" for name in names.split())


# These will never have a formula.
EXCLUDED = (
    Unchecked(
        "It is the base class, or finds or stores a loss.", _in("keras.losses", "Loss get serialize deserialize")
    ),
    Unchecked(
        "It scales a loss that was already computed.", _in("tf.nn", "compute_average_loss scale_regularization_loss")
    ),
    Unchecked("It changes targets, and is checked inside the cross-entropies.", ("optax.losses.smooth_labels",)),
    Unchecked("It makes a loss from a function of yours.", ("optax.losses.make_fenchel_young_loss",)),
    Unchecked("It is a deprecated alias of `NLLLoss`.", ("torch.nn.NLLLoss2d",)),
    Unchecked("It draws classes at random.", _in("tf.nn", "nce_loss sampled_softmax_loss")),
)


def calls(adapter: Adapter, loss: str) -> list[str]:
    """The names of the functions and classes that the adapter calls for this loss."""
    naming = {name: space.values(loss, name) for name in ("form", "entry", "target", "pos_weight")}
    rows = (space.plainest(loss).but(**dict(zip(naming, each, strict=True))) for each in product(*naming.values()))
    specs = (Spec(loss, "", row, "float32") for row in rows if space.coherent(loss, row))
    return list(dict.fromkeys(adapter.call(spec).name for spec in specs if not adapter.unsupported(spec, NEWEST)))


def covered() -> set[str]:
    """optax also exports some of its losses at its top. They count under their names in `optax.losses`."""
    names = {name for adapter in ADAPTERS.values() for loss in adapter.table for name in calls(adapter, loss)}
    return {f"optax.losses.{name.rpartition('.')[2]}" if name.startswith("optax.") else name for name in names}


def public_losses(run: Run) -> dict[str, set[str]]:
    """By module. A run of release 0.1.0 lists none."""
    workers = run.environment["implementations"].values()
    return {module: set(names) for worker in workers for module, names in worker.get("losses", {}).items()}


def added_losses(old: Run, new: Run) -> Iterator[str]:
    """Sentences that name the losses which only the new side has."""
    before, after = public_losses(old), public_losses(new)
    added = {f"{module}.{name}" for module in before.keys() & after.keys() for name in after[module] - before[module]}
    added -= {name for each in EXCLUDED for name in each.names}
    known = added and added & covered()
    if known:
        yield f"The new side adds these losses, which have no old results to compare: {', '.join(sorted(known))}."
    if unknown := added - known:
        yield f"The new side adds these losses, which loss-parity does not check: {', '.join(sorted(unknown))}."
