"""A finding's regression test, as lines of Python to paste."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from ...adapters.base import TENSORS, carried
from ...cases.large import PREFIX, SPIKED, is_large
from ...judging.subject import Subject
from ...losses import LOSSES
from ...model.formats import Array
from ...oracles.expectation import Expectation
from ...runs.sample import Place
from ...worker.outputs import VALUE, gradient_names
from ...worker.storage import CONTIGUOUS, layout_of, placement
from ...worker.wire import BREAKDOWNS, UPSTREAM
from . import draws
from .adapter import KERNEL
from .example import Example, statements
from .kernel import Kernel

UNNAMED = "your_function"
BRIEF = 64  # elements of an input that are written out
_OWN_NAMES = ("value", "gradient", "upstream", "loss", "tape", "math", "torch", "jax", "tf")
_CONTEXTS = {"": "", "no-gradient": "", "no_grad": "torch.no_grad()", "inference_mode": "torch.inference_mode()"}


class _Dialect(NamedTuple):
    """Templates over the call, the input `x` whose gradient is wanted, and a tensor's element."""

    imports: str
    with_gradient: tuple[str, ...]
    number: str = "{}.item()"


_DIALECTS = {
    "torch": _Dialect(
        "import torch",
        ("value = {call}", "(gradient,) = torch.autograd.grad(value, {x}, upstream.to(value.dtype))"),
    ),
    "jax": _Dialect(
        "import jax",
        (
            "value, pull_back = jax.vjp(lambda {x}: {call}, {x})",
            "(gradient,) = pull_back(upstream.astype(value.dtype))",
        ),
    ),
    "tensorflow": _Dialect(
        "import tensorflow as tf",
        (
            "with tf.GradientTape() as tape:",
            "    tape.watch({x})",
            "    value = {call}",
            "gradient = tf.convert_to_tensor(tape.gradient(value, {x}, tf.cast(upstream, value.dtype)))",
        ),
        "float({})",
    ),
}


def regression_test(kernel: Kernel, example: Example, name: str, number: int) -> str:
    """It calls the function on the smallest input, or if a few lines cannot show the fault, checks that family."""
    name = _callable_by(name)
    design = kernel.judge(example.check.mode, example.check.device).design(Subject(example.case))
    if _can_be_written(kernel, example, name) and (body := _direct(kernel, example, name, design)):
        imports = ["import math"] * any("math." in line for line in body) + [_DIALECTS[kernel.adapter.backend].imports]
    else:
        return call_of_parity(kernel, name, number, _selecting(kernel, example))
    return _test(name, number, imports, body)


def _callable_by(name: str) -> str:
    return name if all(part.isidentifier() for part in name.split(".")) else UNNAMED


def _test(name: str, number: int, imports: list[str], body: list[str]) -> str:
    head = f"def test_{name.replace('.', '_').lower()}_{number}():"
    return "\n".join([*imports, "", head, *(f"    {line}" for line in body), ""])


def _selecting(kernel: Kernel, example: Example) -> dict[str, Any]:
    check, selection = example.check, kernel.selection
    family: Any = ["ordinary", draws.FAMILY] if check.spec.family == draws.FAMILY else check.spec.family
    size = is_large(check.spec.family) and check.spec.family.removeprefix(SPIKED).removeprefix(PREFIX)
    return {
        "family": not size and (family if example.steady else list(selection.families)),
        "size": size,
        "dtype": check.spec.dtype if example.steady else list(selection.dtypes),
        "device": check.device,
        "mode": check.mode != "eager" and check.mode,
    }


def call_of_parity(kernel: Kernel, name: str, number: int, selecting: dict[str, Any]) -> str:
    """A test that checks again, with these keywords and all that was declared."""
    name, selection, declared = _callable_by(name), kernel.selection, kernel.declared
    keywords = selecting | {
        "impl": len(kernel.stocks[0].implementations) > 1 and kernel.stock,
        "ndim": kernel.ndim,
        "without": sorted(kernel.without),
        "pin": declared.pins,
        "in_place": declared.in_place,
        "profile": selection.profile != "quick" and selection.profile,
        "seed": kernel.seed,
    }
    given = [f"{keyword}={value!r}" for keyword, value in keywords.items() if value]
    given += [f"output={declared.output!r}"] * (declared.output is not None)
    call = f"parity.assert_parity({name}, like={kernel.like!r}, {', '.join(given)})"
    return _test(name, number, ["import parity"], [call])


def _can_be_written(kernel: Kernel, example: Example, name: str) -> bool:
    """Where the stock function is wrong too, more than one answer passes."""
    case, result, check = example.case, example.result, example.check
    plain_call = (
        check.mode == "eager"
        and result.context in _CONTEXTS
        and case.options.typed == "usual"
        and not kernel.adapter.settings(case.spec)[0]
        and (check.device == "cpu" or kernel.adapter.backend == "torch")
        and name not in (*_OWN_NAMES, *case.inputs)
    )
    plain_fault = (
        example.steady
        and example.stock_is_right
        and result.problem_kind in (None, "exception", "shape", "misconduct")
        and result.seen.error not in BREAKDOWNS
        and (result.problem is not None or result.usage > 1.05)
    )
    return plain_call and plain_fault and all(array.size <= BRIEF for array in case.inputs.values())


def _direct(kernel: Kernel, example: Example, name: str, design: Expectation) -> list[str]:
    """No lines if it turns out that they could not show the fault."""
    case, result, dialect = example.case, example.result, _DIALECTS[kernel.adapter.backend]
    place = result.worst.place if result.worst else Place(VALUE, (0,) * len(design.types[VALUE].shape))
    overwritten = {*example.overwritten, *LOSSES[case.loss].inputs[: kernel.declared.in_place]}
    if kernel.adapter.backend != "torch":
        overwritten = set()
    *head, call = _call(kernel, example, name)
    assertion = _assertion(example, design, place, dialect)
    if not (call and assertion) or UPSTREAM in overwritten or (overwritten and case.memory != CONTIGUOUS):
        return []
    x = next((key for key, output in gradient_names(case.differentiable).items() if output == place.output), "")
    x = x or case.differentiable[0]
    lines = []
    for key, (array, dtype) in kernel.adapter.inputs(case).items():
        tensor = _tensor(kernel, example, key, array, dtype)
        tracked = key in case.differentiable and result.context in ("", "no_grad") and kernel.adapter.backend == "torch"
        tensor += ".requires_grad_()" * tracked
        lines += (
            [f"{key}_before = {tensor}", f"{key} = {key}_before.clone()"]
            if key in overwritten
            else [f"{key} = {tensor}"]
        )
    lines += head
    if result.context or result.problem_kind == "shape":
        lines.append(f"value = {call}")
    else:
        upstream = np.resize(case.upstream, design.types[VALUE].shape)
        lines.append(f"upstream = {_tensor(kernel, example, UPSTREAM, upstream, case.dtype)}")
        lines += [line.format(call=call, x=f"{x}_before" if x in overwritten else x) for line in dialect.with_gradient]
    if within := _CONTEXTS[result.context]:
        lines = [f"with {within}:", *(f"    {line}" for line in lines)]
    return [*lines, assertion]


def _call(kernel: Kernel, example: Example, name: str) -> list[str]:
    """Any statements that come first, and then the expression of the loss, which is empty if it is not known."""
    case, check, output = example.case, example.check, kernel.declared.output
    *head, call = statements(kernel, case, name + kernel.adapter.facts["made"])
    if not isinstance(output, str):
        return [*head, call if output is None else f"{call}[{output}]"]
    if head or example.result.seen.error:
        return [""]
    by_key = f"{statements(kernel, case, KERNEL)[0]}[{output!r}]"
    is_field = kernel.pool.evaluate(KERNEL, case, device=check.device, code=by_key).error == "TypeError"
    return [f"{call}.{output}" if is_field else f"{call}[{output!r}]"]


def _assertion(example: Example, design: Expectation, place: Place, dialect: _Dialect) -> str:
    result = example.result
    if result.problem_kind == "misconduct":
        (name,) = result.seen.modified
        return (
            ""
            if np.isnan(example.case.inputs.get(name, np.nan)).any()
            else f"assert torch.equal({name}, {name}_before)"
        )
    span = design.whole()[place.output]
    if result.problem and (result.problem.kind == "shape" or not span.exact.size):
        return f"assert tuple(value.shape) == {span.exact.shape}" if result.problem.output in ("", VALUE) else ""
    if span.fragile[place.position]:
        return ""
    exact, budget = float(span.exact[place.position]), float(span.budget[place.position])
    number = dialect.number.format(str(place._replace(output=VALUE if place.output == VALUE else "gradient")))
    if math.isnan(exact):
        return f"assert math.isnan({number})"
    if math.isinf(exact):
        return f"assert {number} == {'-' * (exact < 0)}math.inf"
    digits = 17 if example.case.dtype == "float64" else 10
    return f"assert abs({number} {'+' if exact < 0 else '-'} {abs(exact):.{digits}g}) <= {1.01 * budget:.3g}"


def _tensor(kernel: Kernel, example: Example, name: str, array: Array, dtype: str) -> str:
    backend, device, array = kernel.adapter.backend, example.check.device, carried(array, dtype)
    layout, view = layout_of(example.case.memory, name), ""
    if not array.size:
        return TENSORS[backend].format(f"[[0] * {array.shape[-1]}]" if array.ndim == 2 else "[0]", dtype) + "[:0]"
    place, packed = placement(array, layout), placement(array, CONTIGUOUS)
    if backend == "torch" and (place.strides, place.offset) != (packed.strides, packed.offset):
        stored, view = np.ones(place.room, array.dtype), f".as_strided({array.shape}, {place.strides}, {place.offset})"
        stored[place.offset + np.tensordot(np.array(place.strides, int), np.indices(array.shape), 1)] = array
        array = stored
    text = np.array2string(array, separator=", ", formatter={"all": str}, threshold=array.size)
    text = re.sub(r"inf|nan", r"math.\g<0>", re.sub(r"\s+", " ", text))
    return TENSORS[backend].format(text, dtype) + f".to({device!r})" * (device != "cpu") + view
