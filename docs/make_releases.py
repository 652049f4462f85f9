"""Writes docs/releases.md from the stored surveys. Run by `make docs`."""

from pathlib import Path

from parity.ledger import DEFECTS, seen

PAGE = Path(__file__).with_name("releases.md")
TITLES = {"keras": "Keras", "torch": "torch", "tensorflow": "TensorFlow (tf.nn)", "optax": "optax"}
MARKS = {"shown": "●", "absent": "○", "not run": " "}
INTRODUCTION = """# Which release has which defect

<!-- Written by `make docs` from parity/ledger/seen.json. -->

Each mark comes from a run of that release on an x86-64 CPU. Each name links to the defect's example and workaround.

| mark | meaning |
|---|---|
| ● | A check gave the wrong answer that the defect predicts. |
| ○ | The defect's example was run and got the right answer, and no other check showed the defect. |
| empty | It was not run, so nothing is known. |

A cell is empty if the release lacks the call, if the defect needs another backend, mode or device, if the entry is
newer than the run, or if another defect spoiled its example.
Where two defects predict the same wrong answer, as the float64 defects of Keras can, the run names the earlier entry.
Keras has a ● if any backend that was run shows the defect. [The runs](#the-runs) lists those backends, and
[the ledger](ledger.md#versions) says how to repeat a run or add one.
"""
RUNS = """## The runs

`fails` counts the checks whose wrong answer no cause explains. With 0, `parity run` passed on that selection.
A scope holds the checks that the suite had at the time of the run, so a later loss may be missing from it.

| scope | checks |
|---|---|
| `quick` | the default profile |
| `eager` | those of them in eager mode |
| `small` | those of them in eager mode, without the families of more than 1,000 elements |
| `sample` | about an eighth of the `small` checks, chosen by lot, and the ledger's examples in eager mode |
| `examples` | the ledger's examples alone |

| implementation | releases | Python | scope | checks | fails |
|---|---|---|---|--:|--:|"""


def table(package, surveys):
    rows = {entry.name: seen.sightings(entry, package, surveys) for entry in DEFECTS}
    releases = list(next(iter(rows.values())))
    lines = [f"## {TITLES[package]}", "", f"| defect | {' | '.join(releases)} |", "|---|" + ":-:|" * len(releases)]
    shown = {name: list(row.values()) for name, row in rows.items() if "shown" in row.values()}
    for name in sorted(shown, key=lambda name: ("absent" not in shown[name], name)):  # what differs comes first
        lines.append(f"| [{name}](differences.md#{name}) | {' | '.join(MARKS[each] for each in shown[name])} |")
    return [*lines, ""]


def unseen(surveys):
    names = [entry.name for entry in DEFECTS if not seen.seen_range(entry, surveys)]
    links = " · ".join(f"[{name}](differences.md#{name})" for name in sorted(names))
    return ["## Not seen", "", f"No run below has shown these defects: {links}", ""] * bool(names)


def run_row(survey):
    releases = ", ".join(f"{package} {release}" for package, release in survey.versions.items())
    cells = [
        survey.implementation,
        releases,
        survey.python,
        f"`{survey.scope}`",
        f"{survey.checks:,}",
        f"{survey.fails:,}",
    ]
    return f"| {' | '.join(cells)} |"


def page(surveys):
    surveyed = [package for package in TITLES if any(survey.package == package for survey in surveys)]
    tables = [line for package in surveyed for line in table(package, surveys)]
    return "\n".join([INTRODUCTION, *tables, *unseen(surveys), RUNS, *map(run_row, surveys), ""])


if __name__ == "__main__":
    PAGE.write_text(page(seen.stored()), "utf-8")
