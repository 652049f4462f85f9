"""Whatever is done to a file, its reader gives a right result or an error that names it. The examples are seeded."""

import copy
import io
import re
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tomlkit
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.numpy import save as as_safetensors

from parity.cases import recorded_values, user_fixtures
from parity.cases.draft import CLASSES
from parity.errors import ParityError
from parity.runs import accept, file, pair, pins
from parity.runs.diff import compare
from parity.tools.explain import reading
from parity.tools.record import job, planning
from parity.tools.upgrade.environments import Current
from parity.tools.upgrade.formats import read_file
from parity.tools.upgrade.uv import Uv

ROOT = Path(__file__).parents[2]
RUN = Path(__file__).with_name("data") / "format-2.run"
JOB = re.search(r"```toml\n(.*?)```", (ROOT / "docs" / "your-job.md").read_text("utf-8"), re.DOTALL)[1]
LOGITS, LABELS = np.arange(12.0).reshape(4, 3), np.array([0, 1, 2, 1])
ODD_VALUES = [0, -1, 2**62, 0.5, float("nan"), float("inf"), True, "", "*", "a/b", [], [0], [[1]], ["a"], {}, {"a": 1}]

seeded = settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@st.composite
def damaged(draw, content):
    """Cut short, or with bytes overwritten, lost or added."""
    start = draw(st.integers(0, len(content) - 1))
    new = draw(st.binary(max_size=4))
    end = draw(st.sampled_from([start + len(new), start + 1, len(content)]))
    return content[:start] + new + content[end:]


def places(node):
    """Every container in a document, with each of its keys."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@st.composite
def mistyped(draw, text):
    """Sound TOML in which one value is missing or of another kind."""
    document = tomllib.loads(text)
    container, key = draw(st.sampled_from(list(places(document))))
    if (value := draw(st.sampled_from([None, *ODD_VALUES]))) is None:
        del container[key]
    else:
        container[key] = copy.deepcopy(value)
    return tomlkit.dumps(document).encode()


def spoiled(text):
    return damaged(text.encode()) | mistyped(text)


def read_or_refused(read, path, content):
    """What the reader gives, or None."""
    path.write_bytes(content)
    try:
        return read(path)
    except ParityError as error:
        assert path.name in str(error)
        return None


def saved(save, *arrays, **named):
    save(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


@seeded
@given(damaged(RUN.read_bytes()))
def test_a_damaged_run_file_never_gives_other_results(tmp_path, content):
    if run := read_or_refused(file.load, tmp_path / "fuzzed.run", content):
        file.save(run, tmp_path / "read")
        file.save(file.load(RUN), tmp_path / "sound")
        assert (tmp_path / "read").read_bytes() == (tmp_path / "sound").read_bytes()


@seeded
@given(damaged(RUN.read_bytes()))
def test_nor_does_it_in_a_diff(tmp_path, content):
    if runs := read_or_refused(partial(pair.load, RUN), tmp_path / "fuzzed.run", content):
        assert compare(*runs).status == 0
        assert len(runs[0].results) == len(runs[1].results)


@seeded
@given(spoiled(JOB))
def test_a_spoiled_job_is_planned_or_refused(tmp_path, content):
    if calls := read_or_refused(job.load, tmp_path / "fuzzed.toml", content):
        planned = planning.plan(calls)
        assert len(planned.calls) == len(calls)
        assert planned.checks or all(call.unjudged for call in planned.calls)


def test_no_part_of_a_written_accept_file_lets_the_change_pass(tmp_path):
    old, new = file.load(RUN), file.load(RUN)
    old.results = [result for result in old.results if result.verdict == "agrees"][:3]
    new.results = old.results[:1]
    lost = compare(old, new)
    accept.extend(path := tmp_path / "accept.toml", lost.blocking, lost.after, "known")
    assert (lost.status, compare(old, new, accept.load(path)).status) == (1, 0)
    whole = path.read_bytes().rstrip()
    for length in range(0, len(whole), 3):
        assert compare(old, new, read_or_refused(accept.load, path, whole[:length]) or []).status == 1


def an_accept_file():
    result = next(result for result in file.load(RUN).results if result.verdict == "known_defect")
    entry = {"reason": "known", "checks": ["*"], "kind": "regressed", "pinned": {result.id: pins.pin(result)}}
    return tomlkit.dumps({"accept": [entry]})


@seeded
@given(spoiled(an_accept_file()))
def test_a_spoiled_accept_file_is_applied_or_refused(tmp_path, content):
    acceptances = read_or_refused(accept.load, tmp_path / "fuzzed.toml", content)
    results = file.load(RUN).results if acceptances else ()
    for acceptance in acceptances or ():
        for pin in acceptance.pinned.values():
            assert not all(pins.holds(pin, result) for result in results)


@pytest.mark.parametrize(
    "sound",
    [saved(np.savez, logits=LOGITS, labels=LABELS), bytes(recorded_values.Values(CLASSES[0], LOGITS, LABELS))],
    ids=["typed", "recorded"],
)
@seeded
@given(st.data())
def test_a_damaged_fixture_never_gives_other_numbers(tmp_path, sound, data):
    def digest(path):
        return user_fixtures.add([str(path)])[0].digest

    right = read_or_refused(digest, tmp_path / "sound.npz", sound)
    assert right
    assert read_or_refused(digest, tmp_path / "fuzzed.npz", data.draw(damaged(sound))) in (None, right)


@pytest.mark.parametrize(
    "name,sound",
    [
        ("fuzzed.npy", saved(np.save, LOGITS)),
        ("fuzzed.npz", saved(np.savez_compressed, LOGITS)),
        ("fuzzed.safetensors", as_safetensors({"x": LOGITS})),
    ],
    ids=["npy", "npz", "safetensors"],
)
@seeded
@given(st.data())
def test_a_damaged_array_is_read_or_refused(tmp_path, name, sound, data):
    def read(path):
        return reading.read("predictions", str(path), "", tmp_path).array

    array = read_or_refused(read, tmp_path / name, data.draw(damaged(sound)))
    if array is not None and name.endswith(".npz"):  # the others have no checksum
        np.testing.assert_array_equal(array, LOGITS)


PYLOCK = """
lock-version = "1.0"
requires-python = ">=3.11"
extras = ["train"]
[[packages]]
name = "optax"
version = "0.2.5"
marker = "python_version >= '3'"
wheels = [{ path = "optax-0.2.5-py3-none-any.whl", hashes = { sha256 = "ab" } }]
"""
POETRY_LOCK = """
[[package]]
name = "optax"
version = "0.2.5"
groups = ["main"]
markers = { main = "python_version >= '3'" }
files = [{ file = "optax-0.2.5-py3-none-any.whl", hash = "sha256:ab" }]
[metadata]
content-hash = "ab"
"""


@pytest.mark.long
@pytest.mark.parametrize("sound", [PYLOCK, POETRY_LOCK], ids=["pylock", "poetry"])
def test_a_spoiled_lock_file_is_read_or_refused(tmp_path, sound):
    with Uv(Current()) as uv:

        def read(content):
            return read_or_refused(lambda path: read_file(uv, path, tmp_path), tmp_path / "fuzzed.lock", content)

        @seeded
        @given(spoiled(sound))
        def read_spoiled(content):
            read(content)

        assert list(map(str, read(sound.encode()).written)) == ["optax==0.2.5"]
        read_spoiled()
