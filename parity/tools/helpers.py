"""The code of ours that a check's call needs, as source text for a standalone script."""

import ast
import importlib.util
import inspect
import textwrap
from pathlib import Path

from ..adapters import ADAPTERS
from ..adapters.loops.splitting import splitting
from ..losses import LOSSES
from ..model.case import Check

ROOT = __name__.partition(".")[0]


def helpers(check: Check) -> str:
    """Empty for a plain call of a framework."""
    if check.implementation == "numpy":
        return _textbook(check.spec.loss)
    if check.spec.family == "pipeline":
        return _flattened(f"{ROOT}.worker.train_{check.implementation.partition('-')[0]}", set())
    return splitting(ADAPTERS[check.implementation].backend, check.spec.options)


def _textbook(loss: str) -> str:
    """Inside a function, so that its names cannot meet those of the inputs."""
    (home,) = (
        module.__name__
        for _, module in inspect.getmembers(importlib.import_module(f"{ROOT}.losses"), inspect.ismodule)
        if any(each is LOSSES[loss] for each in getattr(module, "LOSSES", ()))
    )
    done = {f"{ROOT}.losses"}  # whose table of all losses the line in between stands for
    parts = [
        _flattened(home, done),
        "LOSSES = {each.name: each for each in LOSSES}",
        _flattened(f"{ROOT}.worker.textbook", done),
        "return SimpleNamespace(loss=loss)",
    ]
    body = textwrap.indent("\n".join(parts), "    ")
    return f"def formulas():\n{body}\n\ntextbook = formulas()"


def _flattened(module: str, done: set[str]) -> str:
    """A module's statements, with those of our modules that it imports in place of the imports."""
    if module in done:
        return ""
    done.add(module)
    specification = importlib.util.find_spec(module)
    assert specification and specification.origin
    parts = []
    for statement in ast.parse(Path(specification.origin).read_text("utf-8")).body:
        if not isinstance(statement, ast.ImportFrom) or not (statement.level or statement.module == "__future__"):
            parts.append(ast.unparse(statement))
        elif statement.level:
            relative = "." * statement.level + (statement.module or "")
            parts.append(_flattened(importlib.util.resolve_name(relative, specification.parent), done))
    return "\n".join(filter(None, parts))
