"""An entry's example and its remedy, each as a whole program that makes one eager call on the CPU."""

import re
import textwrap

import numpy as np

from ...adapters import ADAPTERS
from ...adapters.base import carried, function_of
from ...adapters.loops.splitting import splitting
from ...judging.judge import Judge
from ...judging.subject import Subject
from ...ledger.cause import Cause
from ...model.case import Case
from ...model.formats import Array
from ...model.versions import Versions
from ...worker.wire import UNTENSORED
from ..repro import BRIEF, further_code, literal


def shown_by(entry: Cause) -> str:
    return (entry.shown_by or entry.implementations)[0]


def of_example(entry: Cause, versions: Versions) -> str:
    """On these versions, another entry may be what makes it raise."""
    judge = Judge.of(shown_by(entry), versions, "eager", "cpu")
    causes = entry, *Subject(entry.example).applicable(judge.conventions + judge.defects)
    program = _snippet(shown_by(entry), entry.example)
    return _caught(program) if any(cause.effect.raises for cause in causes) else program


def of_remedy(entry: Cause) -> str:
    """Empty if it has none."""
    return _snippet(entry.remedy.on, entry.remedied, entry.remedy.code) if entry.remedy else ""


def _tensor(array: Array, dtype: str, backend: str) -> str:
    if dtype in UNTENSORED:
        plain = UNTENSORED[dtype](array)
        return " ".join(literal(plain).split()) if isinstance(plain, np.ndarray) else repr(plain)
    array = carried(array, dtype)
    text = " ".join(literal(array).split())
    if 0 < array.size <= BRIEF:  # a plain list
        text = text.removeprefix("np.array(").rpartition(",")[0]
    return {
        "torch": f"torch.tensor({text}, dtype=torch.{dtype})",
        "tensorflow": f"tf.constant({text}, tf.{dtype})",
        "jax": f"jax.numpy.asarray({text}, jax.numpy.{dtype})",
    }[backend]


def _snippet(implementation: str, case: Case, code: str = "") -> str:
    """A whole program that prints the adapter's call, or this expression, on the case's inputs."""
    adapter = ADAPTERS[implementation]
    inputs, (setting, restoring) = adapter.inputs(case), adapter.settings(case.spec)
    lines = [setting, *(f"{name} = {_tensor(*each, adapter.backend)}" for name, each in inputs.items())]
    if case.options.has_loop:
        program = function_of(list(inputs), code) if code else adapter.source(case.spec, list(inputs))
        lines = [splitting(adapter.backend, case.options), *lines, program.rstrip()]
        lines.append(f"print(forward({', '.join(inputs)}))")
    elif code:
        lines.append(f"print({code})")
    elif case.options.is_further:
        lines += [adapter.source(case.spec, list(inputs)), further_code(adapter, case) + "print(further)"]
    else:
        *head, body = re.split(r"def forward.*\n", adapter.source(case.spec, list(inputs)))
        body = re.sub(r"return (.*)", r"print(\1)", textwrap.dedent(body)).replace("(device,", "('cpu',").rstrip()
        lines += ["".join(head).rstrip(), body]
    lines = list(filter(None, [*lines, restoring]))
    imports = [f"import os; os.environ['{name}'] = '{value}'" for name, value in adapter.environment]
    modules = {"np": "numpy"} | adapter.modules
    used = {alias: module for alias, module in modules.items() if re.search(rf"\b{alias}\.", "\n".join(lines))}
    imports.append("import " + ", ".join(module + f" as {alias}" * (alias != module) for alias, module in used.items()))
    return "\n".join([*imports, "", *lines])


def _caught(program: str) -> str:
    """The program, printing the exception that its call raises."""
    lines = program.splitlines()
    start = next(number for number, line in enumerate(lines) if line.startswith(("loss =", "print(", "with ")))
    end = 1 + next(number for number, line in enumerate(lines) if "print(" in line)
    tried = ["try:", *(f"    {line}" for line in lines[start:end]), "except Exception as error:", "    print(error)"]
    return "\n".join([*lines[:start], *tried, *lines[end:]])
