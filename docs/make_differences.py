"""Writes docs/differences.md from the ledger and the installed frameworks' answers. Run by `make docs`."""

import re
import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np

from parity.adapters import ADAPTERS
from parity.adapters.base import carried, function_of
from parity.adapters.loops.splitting import splitting
from parity.execution.pool import Pool
from parity.judging.judge import Judge
from parity.judging.subject import Subject
from parity.ledger import CONVENTIONS, DEFECTS, EXAMPLES, SUSPECTS
from parity.ledger.cause import Kind
from parity.ledger.seen import seen_range
from parity.ledger.verified import VERIFIED
from parity.model.case import Check
from parity.tools.explain.guesses import SEARCHED
from parity.tools.repro import BRIEF, further_code, literal
from parity.worker.wire import UNTENSORED, Outcome, Output

PAGE = Path(__file__).with_name("differences.md")
INTRODUCTION = """# Where the frameworks differ

<!-- Written by `make docs` from parity/ledger. -->

Each entry has a tiny input and each framework's answer on the CPU.
A gradient is with respect to the prediction, unless another input is named.
For a [training loop](training.md), the value is the reported loss, and the trained weights stand for the gradient.
Each block of code is a whole program, which makes an eager call on the CPU, and which a test runs as it is printed.
The `repro` command under it writes a script that also has the entry's mode, device and gradient.
The answers are from {versions}.
[The ledger](ledger.md) says how entries are asserted, and on which versions and devices.
The [slips](#slips) at the end are mistakes in users' own code.
"""
SLIPS_HEAD = """## Slips

`parity check` looks for each of these in a kernel, and `parity explain` for most of them in a number.
The rows with a link are a framework's convention or defect, which in other code is a slip.

| name | the code | named by |
|---|---|---|"""


def brief(array, digits=4):
    array = np.asarray(array, float) + 0.0  # no negative zero
    formatter = {"float": lambda number: f"{number:.{digits}g}"}
    text = np.array2string(array, separator=", ", formatter=formatter, threshold=12, edgeitems=1)
    return " ".join(text.split()) + (f" of shape {array.shape}" if not 0 < array.size <= 12 else "")


def told(outcome, case):
    value, gradient, dtype = outcome.value, outcome.gradient, outcome.outputs["value"].dtype
    kind = f" ({dtype})" * (dtype != case.dtype)
    further = "".join(f"; {name}: `{brief(each.array)}`" for name, each in list(outcome.outputs.items())[2:])
    return f"`{brief(value, 11 if case.dtype == 'float64' else 4)}`{kind} | `{brief(gradient)}`{further}"


def answers(pool, entry):
    case, groups = entry.example, defaultdict(list)
    textbook = Subject(case).expect()
    right = {name: Output(span.exact, textbook.types[name].dtype) for name, span in textbook.whole().items()}
    groups[told(Outcome(right), case)].append("the textbook")
    for name, adapter in ADAPTERS.items():
        comparable = adapter.supplied(case) is case and not adapter.unsupported(case.spec, pool.versions(name))
        if name != "numpy" and comparable:
            outcome = pool.evaluate(name, case, entry.modes[0] if entry.modes[0] in adapter.modes else "eager")
            groups[f"raises {outcome.error} | " if outcome.error else told(outcome, case)].append(name)
    return [f"| {', '.join(names)} | {answer} |" for answer, names in groups.items()]


def tensor(array, dtype, backend):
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


def snippet(implementation, case, code=""):
    """A whole program that prints the adapter's call, or this expression, on the case's inputs."""
    adapter = ADAPTERS[implementation]
    inputs, (setting, restoring) = adapter.inputs(case), adapter.settings(case.spec)
    lines = [setting, *(f"{name} = {tensor(*each, adapter.backend)}" for name, each in inputs.items())]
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


def caught(program):
    """The program, printing the exception that its call raises."""
    lines = program.splitlines()
    start = next(number for number, line in enumerate(lines) if line.startswith(("loss =", "print(", "with ")))
    end = 1 + next(number for number, line in enumerate(lines) if "print(" in line)
    tried = ["try:", *(f"    {line}" for line in lines[start:end]), "except Exception as error:", "    print(error)"]
    return "\n".join([*lines[:start], *tried, *lines[end:]])


def section(pool, entry):
    case = entry.example
    scope = [*entry.implementations, *(f"`{each}`" for each in entry.versions)]
    scope += [
        f"{' and '.join(each)} only" for each, every in ((entry.devices, 2), (entry.modes, 3)) if len(each) < every
    ]
    first = (entry.shown_by or entry.implementations)[0]
    check = Check(first, EXAMPLES[entry.family][0].spec, entry.modes[0], entry.devices[0])
    judge = Judge.of(first, pool.versions(first), entry.modes[0], "cpu")
    raises = not ADAPTERS[first].unsupported(case.spec, pool.versions(first)) and pool.evaluate(first, case).error
    program = caught(snippet(first, case)) if raises or entry.effect.raises else snippet(first, case)
    conditions = [f"an upstream gradient of {case.upstream[0]:g}"] * bool(case.upstream[0] != 1)
    conditions += [f"the inputs stored {case.memory}"] * (case.memory != "contiguous")
    lines = [
        f"### {entry.name}",
        "",
        entry.summary,
        "",
        f"Applies to: {', '.join(scope)}." + (f" Seen on {seen}." if (seen := seen_range(entry)) else ""),
        "",
        "```python",
        program,
        "```",
        "",
        f"With the gradient{''.join(f' and {each}' for each in conditions)}: `parity repro {check.id}`",
        "",
    ]
    if entry in judge.conventions + judge.defects:
        lines += ["| | value | gradient |", "|---|---|---|", *answers(pool, entry), ""]
    label = "Translation" if entry.translates else "Workaround"
    if entry.remedy:
        lines += [
            f"{label}, on {entry.remedy.on}:",
            "",
            "```python",
            snippet(entry.remedy.on, entry.remedied, entry.remedy.code),
            "```",
            "",
        ]
    for paragraph in filter(None, (entry.guidance, entry.quotation, entry.link and f"Upstream: <{entry.link}>")):
        lines += [str(paragraph), ""]
    return lines


def slips():
    lines = [SLIPS_HEAD]
    for cause in filter(lambda cause: cause.suspect.does, SUSPECTS):
        name = f"`{cause.suspect.name or cause.name}`"
        name = name if cause.kind is Kind.SLIP else f"[{name}](#{cause.name})"
        lines.append(f"| {name} | {cause.does} | {'both' if cause in SEARCHED else '`check`'} |")
    return [*lines, ""]


def links(entries):
    return " · ".join(f"[{entry.name}](#{entry.name})" for entry in entries)


def page(pool):
    versions = ", ".join(f"{name} {version}" for name, version in VERIFIED["cpu"][0].items())
    lines = [INTRODUCTION.format(versions=versions)]
    parts = {"By design": CONVENTIONS, "Defects": DEFECTS}
    for heading, entries in parts.items():
        lines += [f"**{heading}:** {links(entries)}", ""]
    documented = (entry for entry in DEFECTS if entry.quotation and not entry.quotation.broken)
    lines += [f"**Defects that their framework documents:** {links(documented)}", ""]
    for heading, entries in parts.items():
        lines += [f"## {heading}", "", *(line for entry in entries for line in section(pool, entry))]
    return "\n".join(lines + slips())


if __name__ == "__main__":
    with Pool() as workers:
        PAGE.write_text(page(workers), "utf-8")
