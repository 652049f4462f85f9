"""The GitHub Action. Its scripts run as they are, and this file plays the runner and the actions that it uses."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from packages import project, uv, write

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))
STEPS = ACTION["runs"]["steps"]
NARROW = "--loss cross_entropy --dtype float32 --family 'offset+1e8' --mode eager --profile full"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the action is for Linux runners")


class Done(NamedTuple):
    status: int
    summary: str
    uploaded: list[str]
    is_cached: bool


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


def commit(repository, **files):
    for name, text in files.items():
        write(repository / name, text)
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "change", "--allow-empty")
    return git(repository, "rev-parse", "HEAD")


def evaluated(text, context):
    """GitHub's expressions, as far as the action uses them."""

    def value(found):
        code = re.sub(r"\b(inputs|steps|github|runner)\.[\w.-]+", lambda name: repr(context.get(name[0], "")), found[1])
        return str(eval(code.replace("!cancelled()", "True").replace("&&", "and").replace("||", "or")))

    return re.sub(r"\$\{\{(.*?)\}\}", value, str(text))


@pytest.fixture
def repository(tmp_path):
    (folder := tmp_path / "repository").mkdir()
    git(folder, "init", "-q")
    return folder


@pytest.fixture
def gate(repository, tmp_path):
    """Runs the action on the repository's last commit. Unless it installs, it takes the parity under test."""
    workspace, temporary = tmp_path / "work space", tmp_path / "temp"

    def use(action, given):
        if action == "actions/checkout":
            git(tmp_path, "clone", "-q", repository, workspace / given["path"])
            git(workspace / given["path"], "checkout", "-q", given.get("ref", "HEAD"))
        return {"python-path": sys.executable} if action == "actions/setup-python" else {}

    def run(step, variables, context):
        outputs, script = write(tmp_path / "outputs", ""), write(tmp_path / "script", step["run"])
        variables = variables | {name: evaluated(text, context) for name, text in step.get("env", {}).items()}
        folder = workspace / step.get("working-directory", "")
        done = subprocess.run(
            ["bash", "-eo", "pipefail", script], cwd=folder, env=variables | {"GITHUB_OUTPUT": outputs}
        )
        return done.returncode, dict(line.split("=", 1) for line in outputs.read_text().splitlines())

    def gate(event="pull_request", before="", installs=False, **inputs):
        shutil.rmtree(workspace, ignore_errors=True)
        summary = write(tmp_path / "summary.md", "")
        context = {
            f"inputs.{name}": inputs.get(name.replace("-", "_"), each["default"])
            for name, each in ACTION["inputs"].items()
        }
        context |= {"github.event.before": before, "github.action_path": str(ROOT), "runner.temp": str(temporary)}
        variables = os.environ | {"RUNNER_TEMP": temporary, "GITHUB_STEP_SUMMARY": summary, "GITHUB_EVENT_NAME": event}
        status, used = 0, {}
        for step in STEPS:
            if evaluated(step.get("if", not status), context) != "True":
                continue
            if "uses" in step:
                action = step["uses"].partition("@")[0]
                used[action] = {name: evaluated(text, context) for name, text in step["with"].items()}
                failure, outputs = 0, use(action, used[action])
            elif step.get("id") == "install" and not installs:
                launcher = f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec "{sys.executable}" -m parity "$@"\n'
                write(temporary / "loss-parity/tool/bin/parity", launcher).chmod(0o755)
                continue
            else:
                failure, outputs = run(step, variables, context)
            status = status or failure
            context |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs.items()}
        assert evaluated(ACTION["outputs"]["status"]["value"], context) == str(status if status < 2 else 2)
        uploaded = sorted(os.listdir(used["actions/upload-artifact"]["path"]))
        return Done(status, summary.read_text(), uploaded, "actions/cache/save" in used)

    return gate


def test_actions_are_pinned_and_no_input_becomes_code():
    for step in STEPS:
        assert re.fullmatch(r"[\w/-]+@[0-9a-f]{40}", step["uses"]) if "uses" in step else "${{" not in step["run"]
    assert set(re.findall(r"inputs\.([\w-]+)", json.dumps(STEPS))) == ACTION["inputs"].keys()
    (own,) = (step["with"]["python-version"] for step in STEPS if step.get("id") == "own-python")
    assert own == (ROOT / ".python-version").read_text().strip()


def test_the_manual_has_the_five_lines_and_every_input():
    page, example = (ROOT / "docs/gate.md").read_text("utf-8"), (ROOT / "examples/upgrade-gate.yml").read_text("utf-8")
    assert f"```yaml\n{example}```" in page
    assert len(example.splitlines()) == 5
    assert all(f"| `{name}` |" in page for name in ACTION["inputs"])


@pytest.mark.parametrize(
    "given,told",
    [
        ({"event": "pull_request_target"}, "use pull_request"),
        ({"event": "push", "before": "0" * 40}, "this push has no base"),
        ({"event": "schedule"}, "this schedule has no base"),
        ({"base": "HEAD"}, "the base is the commit under test"),
        ({"lock_file": "new.txt"}, "the old commit has none of: new.txt"),
        pytest.param({"job_file": "a $(touch made); b"}, "cannot read a $(touch made); b", marks=pytest.mark.long),
        pytest.param({"fail_on": "sometimes"}, "sometimes", marks=pytest.mark.long),
        ({"arguments": "--loss '`touch made` *'"}, "`touch made` *"),
    ],
)
def test_a_gate_that_cannot_compare_fails_and_says_why(gate, repository, tmp_path, given, told):
    commit(repository, **{"requirements.txt": "optax==0.2.5"})
    commit(repository, **{"requirements.txt": "optax==0.2.6", "new.txt": ""})
    done = gate(**given)
    assert (done.status, done.uploaded, done.is_cached) == (2, ["errors.txt"], False)
    assert told in done.summary
    assert not list(tmp_path.rglob("made"))


@pytest.mark.acceptance
@pytest.mark.parametrize("lock_file", ["requirements.txt", ""])
def test_the_gate_stops_a_regression_until_it_is_accepted(gate, repository, lock_file):
    commits = []
    for pin in ("optax==0.2.5", "optax==0.2.6"):
        project(repository / "pyproject.toml", pin)
        uv("lock", cwd=repository)
        commits.append(commit(repository, **{"requirements.txt": "-r pins/ml.txt", "pins/ml.txt": pin}))
    done = gate(lock_file=lock_file, arguments=NARROW, installs=not lock_file)
    assert (done.status, done.is_cached) == (1, True)
    assert done.uploaded == ["errors.txt", "parity.html", "parity.json", "parity.md"]
    assert "optax 0.2.5 → 0.2.6" in done.summary

    commit(repository, **{"parity-accept.toml": '[[accept]]\nchecks = "optax/*"\nreason = "No offsets here."'})
    done = gate("push", before=commits[0], lock_file=lock_file, arguments=NARROW)
    assert done.status == 0
    assert "optax 0.2.5 → 0.2.6" in done.summary
