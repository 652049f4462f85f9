"""Shards, remote workers and runs side by side give a single run's verdicts."""

import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from parity.errors import ParityError
from parity.runs import file
from parity.runs.merge import merge

ROOT = Path(__file__).parents[2]
SMALL = ("run", "--profile", "quick", "--impl", "numpy", "--loss", "mse", "--loss", "nll", "--dtype", "float64")


def outcomes(path):
    run = file.load(path)
    return sorted((result.id, result.verdict, result.digest) for result in run.results), run.gaps


@pytest.fixture
def shards(parity, tmp_path):
    for number in (1, 2, 3):
        assert parity(*SMALL, "--shard", f"{number}/3", "--out", f"{number}.run").stdout.count(f"shard {number}/3")
    return [(f"{number}.run", file.load(tmp_path / f"{number}.run")) for number in (1, 2, 3)]


@pytest.mark.long
def test_merged_shards_are_the_single_run(parity, tmp_path, shards):
    single = parity(*SMALL, "--out", "single.run")
    merged = parity("merge", "3.run", "1.run", "2.run", "--out", "merged.run")
    assert (merged.returncode, merged.stdout) == (0, single.stdout)
    assert outcomes(tmp_path / "merged.run") == outcomes(tmp_path / "single.run")
    assert all(run.results for _, run in shards)
    assert parity("diff", "single.run", "merged.run").returncode == 0


@pytest.mark.long
def test_only_all_the_shards_of_one_run_merge(parity, shards):
    for arguments, message in (
        (("merge", "1.run", "3.run"), "shard 2/3 is missing"),
        (("merge", "1.run", "2.run", "2.run", "3.run"), "shard 2/3 is repeated"),
        (("merge", "1.run", "2.run", "3.run", "--out", "1.run"), "would overwrite"),
        (("diff", "1.run", "1.run"), "only shard 1/3"),
        (("run", "--shard", "0/3"), "should be I/N"),
    ):
        done = parity(*arguments)
        assert (done.returncode, done.stdout) == (2, "")
        assert message in done.stderr
    *others, (name, last) = shards
    for changes, message in (
        ({"settings": last.settings | {"seed": 1}}, "seed"),
        ({"settings": last.settings | {"shard": (3, 4)}}, "number of shards"),
        ({"settings": last.settings | {"plan": "other"}}, "plan"),
        ({"environment": last.environment | {"implementations": {"numpy": {"absent": "no"}}}}, "versions for numpy"),
    ):
        with pytest.raises(ParityError, match=f"not shards of one run.*{message}"):
            merge([*others, (name, replace(last, **changes))])
    unfinished = merge([*others, (name, replace(last, complete=False))])
    assert (unfinished.status, unfinished.environment["stopped"]) == (2, "3.run is incomplete (interrupted)")
    for results in (last.results[1:], [], others[0][1].results):
        with pytest.raises(ParityError, match="does not hold the checks that its shard ran"):
            merge([*others, (name, replace(last, results=results))])
    failing = [last.results[0]._replace(verdict="fails"), *last.results[1:]]
    assert merge([*others, (name, replace(last, results=failing))]).status == 1
    del last.environment["contents"]  # as format 1 allows
    with pytest.raises(ParityError, match="a check twice"):
        merge([*others, (name, replace(last, results=others[0][1].results))])


@pytest.fixture
def remote(tmp_path):
    """Runs pytest on two of execnet's socket servers, which listen on the loopback address."""
    with ExitStack() as stack:
        places = []
        for name in "ab":
            shutil.copytree(ROOT / "tests", (checkout := tmp_path / name) / "tests")
            for each in ("conftest.py", "pyproject.toml"):
                shutil.copy(ROOT / each, checkout)
            with socket.create_server(("127.0.0.1", 0)) as probe:
                place = "{}:{}".format(*probe.getsockname())
            command = [sys.executable, "-u", "-m", "execnet.script.socketserver", place]
            server = stack.enter_context(subprocess.Popen(command, cwd=checkout, stdout=subprocess.PIPE, text=True))
            stack.callback(server.kill)
            assert any("Entering Accept loop" in line for line in server.stdout)
            places += ["--tx", f"socket={place}//chdir={checkout}"]
        yield lambda *arguments: run_pytest(*places, *arguments)


def run_pytest(*arguments):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        "--ignore=tests/harness",
        "-k",
        "test_mse and reference and numpy",
    ]
    return subprocess.run([*command, *arguments], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.long
def test_remote_workers_give_a_single_run_s_verdicts(remote, parity, tmp_path):
    done = remote()
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 workers" in done.stdout
    parity("run", "--impl", "numpy", "--loss", "mse", "--out", "r.run")
    counts = {
        verdict: int(count) for count, verdict in re.findall(r"(\d+) (\w+)", re.search("checks: .*", done.stdout)[0])
    }
    assert counts == file.load(tmp_path / "r.run").counts


@pytest.mark.long
def test_a_requirement_holds_on_remote_workers(remote, bare):
    done = remote("--require", "torch", f"--python={bare[0]}")
    assert done.returncode == 1
    assert "torch is required" in done.stdout


@pytest.mark.long
def test_runs_share_a_cache_even_if_it_is_damaged(parity, need, tmp_path):
    need("optax")
    words = ("run", "--impl", "optax", "--loss", "mse", "--dtype", "float32", "--family", "ordinary", "--device", "cpu")
    shared = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    together = [parity(*words, "--out", f"{name}.run", start=subprocess.Popen, **shared) for name in "ab"]
    assert [(process.communicate()[1], process.returncode) for process in together] == [("", 0)] * 2
    entries = list((tmp_path / "cache").iterdir())
    assert entries
    for entry in entries:  # as a run that is writing, or was killed, leaves them
        entry.write_bytes(entry.read_bytes()[: entry.stat().st_size // 2])
    assert parity(*words, "--out", "c.run", **shared).returncode == 0
    assert outcomes(tmp_path / "a.run") == outcomes(tmp_path / "b.run") == outcomes(tmp_path / "c.run")
