"""An output never costs the user a file, and a pipe never changes the exit status."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from parity import files
from parity.cli import main, overwriting
from parity.errors import ParityError
from parity.runs import file
from parity.runs.record import Problem

STORED = Path(__file__).with_name("data") / "format-1.run"
SMALL = ("run", "--impl", "numpy", "--loss", "mse", "--dtype", "float32", "--family", "ordinary")
EXPLAIN = ("explain", "x.npy", "y.npy", "--no-verify")
REPORTS = ("--html", "r.html", "--markdown", "r.md", "--json", "r.json", "--junit", "r.xml")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED, "stored.run")
    np.save("x.npy", [[1.0, 2.0, 0.5], [0.1, -1.0, 3.0]])
    np.save("y.npy", [1, 2])


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs a command in this process, which is quick. Gives its status and what it said on standard error."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("parity.worker.tuning.collect_rarely", lambda: None)
    return lambda *words: (main(words), capsys.readouterr().err)


def shell(line):
    """`parity` in the line is the command."""
    script = f'parity() {{ "{sys.executable}" -m parity "$@"; }}; {line}'
    return subprocess.run(["bash", "-c", script], capture_output=True)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "check ks:ok --like F.mse_loss --json ks.py",
        "check ks.py:ok --like F.mse_loss --html link",
        "check ks.py:ok --like F.mse_loss --html hard-link",
        "check package.ks:ok --like F.mse_loss --junit package/__init__.py",
        "check ks.py:ok --like F.mse_loss --markdown helper.py",
        "run --out ks.py",
        "run --out installer.run",
        "run --python python --json python",
        "upgrade --from no-pins.txt --to optax==0.2.6 --markdown no-pins.txt",
        "upgrade --to uv.lock --json uv.lock",
        "report stored.run --html README.md",
        "report stored.run --markdown package.json",
        "report stored.run --json index.html",
        "run --json stored.run",
        "merge stored.run --out hard-link.run",
        "explain x.npy y.npy --json ks.py",
        "report stored.run --json /dev/stdout --html /dev/fd/1",
    ],
)
def test_an_output_never_replaces_other_work(command, line):
    Path("package").mkdir()
    for name, text in {
        "ks.py": "import helper\ndef ok(x, t): ...",
        "helper.py": "SCALE = 1",
        "package/__init__.py": "",
        "installer.run": "#!/bin/sh",
        "python": "#!/bin/sh",
        "no-pins.txt": "",
        "uv.lock": "version = 1",
        "README.md": "## About",
        "package.json": '{"status": "draft"}',
        "index.html": "<!doctype html><title>Mine</title>",
    }.items():
        Path(name).write_text(text)
    os.symlink("ks.py", "link")
    os.link("ks.py", "hard-link")
    os.link("stored.run", "hard-link.run")
    before = contents()
    status, complaint = command(*line.split())
    assert (status, complaint.count("\n")) == (2, 1)
    assert "would overwrite" in complaint
    assert contents() == before


def test_a_report_replaces_any_earlier_one_of_its_kind(command):
    Path("r.md").touch(0o600)
    for words in (("report", "stored.run"), ("diff", "stored.run", "stored.run"), (*SMALL, "--dtype", "bfloat16")):
        before = contents()
        assert command(*words, *REPORTS) == (0, "")
        assert all(Path(name).read_bytes() != before.get(Path(name)) for name in REPORTS[1::2])
    assert command(*EXPLAIN, "--json", "r.json") == command("report", "stored.run", *REPORTS) == (0, "")
    assert Path("r.md").stat().st_mode & 0o777 == 0o600
    Path("cut").write_bytes(STORED.read_bytes()[:400])
    overwriting.check({"out": Path("cut"), "json": Path(os.devnull), "html": Path(os.devnull)}, [])


def test_a_path_that_cannot_be_written_is_caught_early():
    os.symlink("loop", "loop")
    with open("stored.run") as opened:
        for path in ("loop", "/dev/fd/987", f"/dev/fd/{opened.fileno()}", "stored.run/below"):
            with pytest.raises(ParityError, match=f"cannot write {path}"):
                files.check_writable(Path(path))


@pytest.mark.parametrize("name", ["/dev/fd/{}", "/proc/self/fd/{}", "link"])
def test_an_open_file_is_added_to(name):
    if name.startswith("/proc") and sys.platform != "linux":
        pytest.skip("only Linux has /proc")
    with open("summary.md", "wb", buffering=0) as summary:
        summary.write(b"before ")
        os.symlink(f"/dev/fd/{summary.fileno()}", "link")
        files.write(Path(name.format(summary.fileno())), b"report")
        summary.write(b" after")
    assert Path("summary.md").read_text() == "before report after"


@pytest.mark.long
@pytest.mark.parametrize("ending", ["/dev/stdout >>", "/dev/stderr 2>>", "summary.md >>"])
def test_a_redirected_stream_keeps_what_it_held_and_gets_the_report_alone(command, ending):
    command("report", "stored.run", "--markdown", "r.md")
    Path("summary.md").write_text("earlier\n")
    done = shell(f"parity report stored.run --markdown {ending} summary.md")
    assert Path("summary.md").read_text() == "earlier\n" + Path("r.md").read_text()
    assert (done.stdout + done.stderr).startswith(b"PASS")


@pytest.mark.long
def test_a_report_on_standard_output_parses():
    assert json.loads(shell("parity report stored.run --json /dev/stdout 2>&1").stdout)["status"] == 0
    assert json.loads(shell(f"parity {' '.join(EXPLAIN)} --json /dev/stdout").stdout)["explained"]
    assert json.loads(gzip.decompress(shell(f"parity {' '.join(SMALL)} --out /dev/stdout").stdout))["checks"]


@pytest.mark.long
@pytest.mark.parametrize(
    "line,status",
    [
        ("report stored.run", 0),
        ("report failing.run", 1),
        ("report stored.run --json /dev/stdout", 0),
        (" ".join(EXPLAIN), 0),
        ("report absent.run", 2),
    ],
)
def test_a_closed_pipe_leaves_the_status_alone(line, status):
    run = file.load(STORED)
    run.results[0] = run.results[0]._replace(verdict="fails", problem=Problem("misconduct", "wrong"))
    file.save(run, Path("failing.run"))
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert subprocess.call([sys.executable, "-m", "parity", *line.split()], stdout=pipe, stderr=pipe) == status


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/full")
def test_a_closed_stream_is_no_error_and_a_full_one_is_no_finding():
    assert shell("parity report stored.run >&- 2>&-").returncode == 0
    assert shell("parity report stored.run >/dev/full 2>/dev/full").returncode == 2
