"""A regression test to paste."""

import re
from collections.abc import Iterator

import numpy as np

from ....worker.outputs import FORWARD, SECOND
from . import leaning
from .examiner import Verdict
from .pairing import Pairing
from .signature import Input
from .trials import OPTIONS
from .wording import SHOWN, shown

_IMPORTS = {
    "torch": "import torch",
    "jax": "import jax.numpy as jnp",
    "tensorflow": "import tensorflow as tf",
    "numpy": "import numpy as np",
}
_ARRAYS = {
    "torch": "torch.tensor({}, dtype=torch.{})",
    "jax": "jnp.array({}, jnp.{})",
    "tensorflow": "tf.constant({}, tf.{})",
    "numpy": "np.array({}, np.{})",
}
_TAKEN = ("parity", "torch", "jnp", "tf", "np")


def regression_test(verdict: Verdict, pairing: Pairing, name: str) -> str:
    """With its input written out if that is small. Otherwise it names the family that draws the input."""
    names, told, trial = pairing.asked.variables, pairing.loaded.told, verdict.trial
    is_small = all(np.size(array) <= SHOWN for array in trial.inputs.values())
    is_sayable = trial.dtype in ("float32", "float16") or (trial.dtype, told.framework) != ("bfloat16", "numpy")
    is_literal = told.call and is_small and is_sayable and trial.family not in (leaning.FAMILY, OPTIONS)
    options: dict[str, object] = {"family": "example" if is_literal else trial.family, "dtype": trial.dtype}
    options |= dict(_options(pairing, bool(is_literal)))
    if verdict.severity == "low" and not is_literal:
        options["fail_on"] = "low"
    lines, example = [], f"example={names.example}"
    if is_literal:
        variables = {each.name: _variable(each.name, pairing) for each in pairing.signature.inputs}
        lines = [f"{variables[each.name]} = {_literal(each, verdict, pairing)}" for each in pairing.signature.inputs]
        slots = {name: str(number) for name, number in told.counts.items()} | variables
        example = re.sub("<<(.+?)>>", lambda slot: slots.get(slot[1], slot[0]), told.call)
    keywords = "".join(f", {key}={value!r}" for key, value in options.items())
    lines.append(f"parity.assert_parity({names.function}, like={names.reference}, {example}{keywords})")
    imports = ["import parity", *[_IMPORTS[told.framework]] * bool(is_literal), *names.imports]
    imports = [line for line in imports if not (is_literal and line.endswith(f" import {names.example}"))]
    return "\n".join([*imports, "", f"def test_{name}():", *(f"    {line}" for line in lines)])


def _options(pairing: Pairing, is_literal: bool) -> Iterator[tuple[str, object]]:
    """Those that the check was given, and that the test needs too."""
    asked, device = pairing.asked, pairing.loaded.function.order.device
    given = {"framework": asked.framework, "like_framework": asked.like_framework, "in_place": asked.in_place}
    given |= {"device": device * (device != "cpu"), "mode": asked.mode * (asked.mode != "eager")}
    yield from ((key, value) for key, value in given.items() if value)
    if pairing.derivative in asked.derivatives or pairing.derivative in (SECOND, FORWARD):
        yield "derivative", pairing.kinds
    if asked.output is not None:
        yield "output", asked.output
    if asked.gradients is not None or (is_literal and pairing.loaded.told.framework != "torch"):
        yield "gradients", list(pairing.signature.gradients)
    if not is_literal:
        drawing = {"roles": dict(asked.roles), "axes": dict(asked.axes), "seed": asked.seed}
        yield from ((key, value) for key, value in drawing.items() if value)
        yield from [("profile", asked.profile)] * (asked.profile != "quick")


def _variable(name: str, pairing: Pairing) -> str:
    variable = re.sub(r"\W+", "_", name).strip("_")
    return variable + "_" * (variable in (*_TAKEN, *pairing.asked.variables[:2]))


def _literal(each: Input, verdict: Verdict, pairing: Pairing) -> str:
    framework, array = pairing.loaded.told.framework, verdict.trial.inputs[each.name]
    if each.role == "size":
        return str(int(array))
    dtype = pairing.signature.dtypes(verdict.trial.dtype)[each.name]
    numbers = re.sub(r"-?inf|nan", r'float("\g<0>")', shown(array, dtype))
    text = _ARRAYS[framework].format(numbers, "bool_" if dtype == "bool" and framework in ("jax", "numpy") else dtype)
    needs_gradient = framework == "torch" and each.name in pairing.signature.gradients
    return text[:-1] + ", requires_grad=True)" if needs_gradient else text
