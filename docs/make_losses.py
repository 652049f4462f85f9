"""Writes docs/losses.md from the losses and the adapters' tables. Run by `make docs`."""

import sys
from pathlib import Path

from parity.adapters import ADAPTERS
from parity.cases import space
from parity.losses import LOSSES
from parity.losses.loss import Role
from parity.oracles.derived import DERIVED
from parity.runs.coverage import EXCLUDED, calls

PAGE = Path(__file__).with_name("losses.md")
INTRODUCTION = """# The losses

<!-- Written by `make docs` from parity/losses and parity/adapters. -->

Each section gives a loss's inputs and the calls that are checked. The `numpy` implementation has every loss.
[What is checked](checks.md) lists the options that all losses share, and [Adding a loss](adding-a-loss.md) adds one.
Every public loss of `torch.nn`, `keras.losses`, `tf.nn` and `optax.losses` is here, but for a few
[excluded names](#excluded).
"""
NEVER = """## Excluded

| reason | names |
|---|---|"""
FRAMEWORKS = {"torch": "torch", "Keras": "keras-tensorflow", "tf.nn": "tf.nn", "optax": "optax"}


def listed(words):
    return ", ".join(f"`{word}`" for word in words)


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
    formula = list(loss.forms.values())[-1].formula
    module = sys.modules.get(f"parity.losses.{loss.name}") or sys.modules[formula.__module__]
    summary = module.__doc__.partition("\n\n")[0].replace("*", r"\*")
    rows = [f"| {name} | {text} |" for name, text in facts.items() if text]
    return [f"## {loss.name}", "", summary, "", "| | |", "|---|---|", *rows, ""]


def unchecked(heading, entries):
    return [heading, *(f"| {each.reason} | {listed(each.names)} |" for each in entries), ""]


def page():
    sections = (line for loss in LOSSES.values() for line in section(loss))
    return "\n".join([INTRODUCTION, *sections, *unchecked(NEVER, EXCLUDED)])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
