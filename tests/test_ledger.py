"""The ledger's translations and workarounds work, and its programs run."""

import json
import re
import runpy
import subprocess
from pathlib import Path

import pytest

from parity.adapters import ADAPTERS
from parity.adapters.loops.splitting import SPLITTING
from parity.judging.judge import Judge
from parity.judging.subject import Subject
from parity.ledger import CAUSES, CONVENTIONS, DEFECTS
from parity.ledger.cause import Quotation, example
from parity.ledger.verified import VERIFIED
from parity.model.versions import NEWEST, Versions
from parity.oracles.comparison import passes
from parity.tools.differences.wording import in_full

pytestmark = pytest.mark.xdist_group("ledger")


ENTRIES = CONVENTIONS + DEFECTS


def test_every_entry_says_what_to_do():
    assert [entry.name for entry in ENTRIES if not (entry.remedy or entry.guidance)] == []


def test_only_a_defect_with_a_last_release_advises_an_upgrade():
    assert CAUSES["tversky-swaps-alpha-and-beta"].guidance.endswith(" An upgrade to keras 3.16 ends this defect.")
    assert CAUSES["soft-margin-overflows"].guidance == CAUSES["epsilon-in-log"].guidance == ""


def remedies():
    """A GPU's remedies must give the right answer on the CPU too."""
    for entry in ENTRIES:
        for device in sorted({"cpu", entry.devices[0]}) if entry.remedy else ():
            yield pytest.param(entry, device, id=f"{entry.name}-{device}")


def judge_of_remedy(entry, pool, device):
    """A translation is judged as the convention's own framework is, on a release that has the convention."""
    on, owner = entry.remedy.on, entry.implementations[0]
    if entry.translates:
        releases = (pool.versions(owner), *map(Versions, VERIFIED["cpu"]))
        versions = next(each for each in releases if each.meet(*entry.versions))
        return Judge.of(owner, versions, entry.modes[0], entry.devices[0])
    judged_as = on if on in entry.implementations else owner
    judge = Judge.of(judged_as, pool.versions(judged_as), "eager", device)
    return judge._replace(conventions=tuple(each for each in judge.conventions if not each.effect.raises))


@pytest.mark.long
@pytest.mark.parametrize(("entry", "device"), list(remedies()))
def test_remedy(pool, need, entry, device):
    """A translation gives the convention's answer. A workaround gives the by-design answer, in the defect's mode."""
    (on, code), owner = entry.remedy, entry.implementations[0]
    need(on, owner, device=device)
    if ADAPTERS[on].unsupported(entry.example.spec, pool.versions(on)) and on == owner:
        pytest.skip("this version cannot say the example")
    mode = entry.modes[0] if on in entry.implementations and device in entry.devices else "eager"
    judge = judge_of_remedy(entry, pool, device)
    wanted = judge.design(Subject(entry.example))
    spans = wanted.whole()
    if entry.example.format.half and on.startswith("keras"):  # these compute in float32, and so clip as it does
        mixed = judge.design(Subject(entry.example.but(precision="mixed"))).whole()
        spans = {name: span._replace(exact=mixed[name].exact) for name, span in spans.items()}
    outcome = pool.evaluate(on, entry.remedied, mode, device, code)
    assert not outcome.error, outcome.message
    assert outcome.value.shape == wanted.types["value"].shape
    for name, span in spans.items():
        assert passes(outcome.outputs[name].array.reshape(span.exact.shape), span), name


@pytest.fixture
def pinned_versions(pool, need):
    need(*ADAPTERS)
    pinned = VERIFIED["cpu"][0]
    if any(
        pool.versions(name).release(each) != pinned[each]
        for name in ADAPTERS
        for each in pool.versions(name)
        if each in pinned
    ):
        pytest.skip("this holds for the pinned versions")


READERS = {"torch": "torch", "keras": "keras-torch", "tf": "tf.nn", "optax": "optax"}


def is_in_docstring(pool, quotation):
    """A worker has the framework loaded already, and answers with numbers."""
    found = f"{quotation.words!r} in ' '.join({quotation.source}.__doc__.split())"
    reader = READERS[quotation.source.partition(".")[0]]
    outcome = pool.evaluate(reader, example("bce_with_logits", [[1]], [[1]]), code=f"prediction * float({found})")
    assert not outcome.error, outcome.message
    return outcome.value.item() == 1


def test_each_quotation_is_in_its_docstring(pool, pinned_versions):
    assert [entry.name for entry in ENTRIES if entry.quotation and not is_in_docstring(pool, entry.quotation)] == []
    assert not is_in_docstring(pool, Quotation("torch.nn.MSELoss", "clamps its log function outputs"))


RUN_EACH = """
import json, sys
for program in json.load(sys.stdin):
    print(program, file=sys.stderr)
    exec(program, {})
"""


@pytest.mark.long
@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_every_program_of_an_entry_runs_as_it_is_printed(pool, pinned_versions, backend):
    """A process has one Keras backend, and splits its CPU first. Programs without Keras run with TensorFlow's."""
    printed = "".join(in_full(entry, NEWEST, []) for entry in ENTRIES)
    programs = re.findall(r"(?s)```python\n(.*?)```", printed)
    chosen = [each for each in programs if [*re.findall(r"KERAS_BACKEND'] = '(\w+)", each), "tensorflow"][0] == backend]
    forking = [each for each in chosen if "start_processes" in each]  # which is safe only in a process of its own
    others = sorted((each for each in chosen if each not in forking), key=lambda each: SPLITTING[backend] not in each)
    for group in filter(None, (others, forking)):
        done = subprocess.run([pool.python, "-c", RUN_EACH], input=json.dumps(group), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        assert done.stdout.count("\n") >= len(group)
    assert len(chosen) > 10


def test_the_index_is_current():
    script = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "make_differences.py"))
    assert script["page"]() == script["PAGE"].read_text("utf-8"), "run `make docs`"
