"""Writes docs/losses.md from the losses and the adapters' tables. Run by `make docs`."""

import sys
from itertools import product
from pathlib import Path

from parity.adapters import ADAPTERS
from parity.cases import space
from parity.losses import LOSSES
from parity.losses.loss import Role
from parity.model.case import Spec
from parity.model.versions import NEWEST
from parity.oracles.derived import DERIVED

PAGE = Path(__file__).with_name("losses.md")
INTRODUCTION = """# The losses

<!-- Written by `make docs` from parity/losses and parity/adapters. -->

Each section gives a loss's inputs and the calls that are checked. The `numpy` implementation has every loss.
[What is checked](checks.md) lists the options that all losses share, and [Adding a loss](adding-a-loss.md) adds one.
"""
FRAMEWORKS = {"torch": "torch", "Keras": "keras-tensorflow", "tf.nn": "tf.nn", "optax": "optax"}


def listed(words):
    return ", ".join(f"`{word}`" for word in words)


def calls(adapter, loss):
    naming = {name: space.values(loss, name) for name in ("form", "entry", "target", "pos_weight")}
    rows = (space.plainest(loss).but(**dict(zip(naming, each, strict=True))) for each in product(*naming.values()))
    specs = (Spec(loss, "", row, "float32") for row in rows if space.coherent(loss, row))
    return dict.fromkeys(adapter.call(spec).name for spec in specs if not adapter.unsupported(spec, NEWEST))


def shapes(loss, name):
    return " or ".join(dict.fromkeys(" x ".join(form.axes[name]) for form in loss.forms.values()))


def section(loss):
    form = next(iter(loss.forms.values()))
    fixed = [name for name, each in form.inputs.items() if each.role is not Role.DIFFERENTIABLE]
    facts = {
        "inputs with a gradient": listed(form.differentiable),
        "other inputs": listed(fixed),
        "shapes": ", ".join(f"`{name}` is {shapes(loss, name)}" for name in loss.axes),
        "forms of the prediction": listed(loss.forms),
        "own options": listed(space.own_options(loss.name)),
        "budget": "derived" if form.formula in DERIVED or loss.axes else "measured",
        **{title: listed(calls(ADAPTERS[name], loss.name)) for title, name in FRAMEWORKS.items()},
    }
    module = sys.modules[list(loss.forms.values())[-1].formula.__module__]
    summary = module.__doc__.partition("\n\n")[0].replace("*", r"\*")
    rows = [f"| {name} | {text} |" for name, text in facts.items() if text]
    return [f"## {loss.name}", "", summary, "", "| | |", "|---|---|", *rows, ""]


def page():
    return "\n".join([INTRODUCTION, *(line for loss in LOSSES.values() for line in section(loss))])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
