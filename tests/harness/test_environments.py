"""Built environments hold what was asked for, and `make` installs the right builds."""

import os
import shutil
import subprocess
import sys
import threading
import venv
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import pytest
from packages import any_index, index, printed, project, uv, wheel, write

from parity.errors import ParityError
from parity.execution.plan import Selection
from parity.execution.suite import run_suite
from parity.tools.upgrade import building
from parity.tools.upgrade.environments import Current
from parity.tools.upgrade.planning import plan
from parity.tools.upgrade.rerunning import interpreter_with
from parity.tools.upgrade.upgrade import both_sides
from parity.tools.upgrade.uv import Uv

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(building, "CACHE", tmp_path / "cache")


def with_numpy_and(*requirements, python=None):
    return interpreter_with(python, list(map(str, requirements)), ["numpy"])


def test_an_environment_that_will_do_is_used_without_uv(bare, monkeypatch):
    python, _ = bare
    wheels = wheel("wheels", "torch", "2.13.0+cpu"), wheel("wheels", "tensorflow-cpu", "2.22.1")
    uv("pip", "install", "--python", python, "--no-deps", *wheels)
    write("uv.toml", "settings that cannot be read, so that any use of uv fails")
    asked = ["torch==2.13.0", "tensorflow==2.22.1", f"numpy=={version('numpy')}", "optax==0.2.5"]
    assert interpreter_with(str(python), asked, ["torch", "tf.nn"]) == str(python)
    with pytest.raises(ParityError, match="uv's settings"):
        interpreter_with(str(python), ["torch==2.12.0"], ["torch"])
    monkeypatch.setenv("PYTHONPATH", str(write("shadow/torch/__init__.py", "").parents[1].absolute()))
    with pytest.raises(ParityError, match="shadow/torch"):
        interpreter_with(str(python), asked, ["torch"])


@pytest.mark.long
def test_a_damaged_environment_is_built_again():
    python = with_numpy_and(path := wheel("wheels", "plugin", "1.0", "answer = 1"))
    module = Path(printed(python, "plugin.__file__", "plugin"))
    inode = module.stat().st_ino
    assert (with_numpy_and(path), module.stat().st_ino) == (python, inode)
    edit = module.read_text().replace("answer = 1", "answer = 2")
    for damage in (lambda: module.write_text(edit), module.unlink, Path(python).unlink):
        damage()
        assert printed(with_numpy_and(path), "plugin.answer", "plugin") == "1"


@pytest.mark.long
def test_two_commands_that_need_one_environment_build_it_once(monkeypatch):
    path, installs = wheel("wheels", "plugin", "1.0", "answer = 1"), []
    both_missed_it, drafting, install = threading.Barrier(2, timeout=120), building._drafting, building._install
    monkeypatch.setattr(building, "_drafting", lambda home: (both_missed_it.wait(), drafting(home))[1])
    monkeypatch.setattr(building, "_install", lambda *arguments: installs.append(install(*arguments)))
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(with_numpy_and, [path, path])
    assert (first, len(installs)) == (second, 1)
    assert printed(first, "plugin.answer", "plugin") == "1"


@pytest.mark.long
def test_what_a_killed_build_left_is_removed():
    home = Path(with_numpy_and(path := wheel("wheels", "plugin", "1.0"))).parents[1]
    left = home.rename(home.with_name(f"{home.name}.draft-1"))
    with_numpy_and(path)
    assert (home.exists(), left.exists()) == (True, False)


def test_a_cache_that_cannot_be_written_is_named():
    write("cache", "a file, which not even root can write into as a folder")
    with pytest.raises(ParityError, match=r"cannot build an environment in .*cache/environments: Not a directory"):
        with_numpy_and(wheel("wheels", "plugin", "1.0"))


def test_a_wheel_that_changes_under_its_name_is_installed_again():
    for answer in "12":
        python = with_numpy_and(wheel("my wheels", "plugin", "1.0", f"answer = {answer}"))
        assert printed(python, "plugin.answer", "plugin") == answer


@pytest.mark.acceptance
def test_a_checkout_is_installed_as_it_is_now_and_never_stands_for_a_release(bare):
    backend = "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'"
    write("six/pyproject.toml", f"[project]\nname = 'six'\nversion = '1.16.0'\n{backend}")
    for answer in "12":
        write("six/six/__init__.py", f"answer = {answer}")
        assert printed(with_numpy_and("-e ./six"), "six.answer", "six") == answer
    uv("pip", "install", "--python", bare[0], "./six")
    assert printed(with_numpy_and("six==1.16.0", python=str(bare[0])), "hasattr(six, 'answer')", "six") == "False"


@pytest.mark.long
@pytest.mark.parametrize("kind", ["hashed.txt", "uv.lock"])
def test_a_file_s_index_and_hashes_hold_at_the_install(kind, monkeypatch):
    private = index("job/private", "numpy", "7.0")
    write("job/pins.in", f"--extra-index-url {private.as_uri()}\nnumpy==7.0")
    uv("pip", "compile", "--generate-hashes", "--emit-index-url", "pins.in", "-o", "hashed.txt", cwd="job")
    project("job/pyproject.toml", "numpy==7.0", more=f'[[tool.uv.index]]\nurl = "{private.as_uri()}"')
    uv("lock", cwd="job")
    assert printed(built(f"job/{kind}"), "numpy.__version__", "numpy") == "7.0"
    shutil.rmtree("cache")
    monkeypatch.setenv("UV_CACHE_DIR", "an empty cache")
    wheel(private / "numpy", "numpy", "7.0", "tampered = True")
    with pytest.raises(ParityError, match="Hash mismatch"):
        built(f"job/{kind}")


def built(path, implementation="numpy", python=None):
    with Uv(Current(python)) as tool:
        return building.build(tool, plan(tool, [], [path], [implementation]).new).python


@pytest.mark.acceptance
@pytest.mark.parametrize("kind", ["uv.lock", "pins.txt"])
def test_uv_torch_backend_gives_the_cpu_build_of_a_pinned_torch(kind, tmp_path, monkeypatch, bare):
    wheels = [wheel("default", *each) for each in (("torch", "2.1.0"), ("numpy", "2.0"), ("packaging", "25.0"))]
    with any_index(tmp_path, wheels, {"cpu": wheel("cpu", "torch", "2.1.0+cpu")}) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        write("pins.txt", "torch==2.1.0")
        project("pyproject.toml", "torch==2.1.0")
        uv("lock")
        monkeypatch.setenv("UV_TORCH_BACKEND", "cpu")
        assert printed(built(kind, "torch", bare[0]), "torch.__version__", "torch") == "2.1.0+cpu"


def test_linked_cuda_libraries_lie_beside_an_installed_framework(bare):
    """TensorFlow's libraries look for them at $ORIGIN/../nvidia."""
    python, _ = bare
    library = wheel("wheels", "nvidia-library", "1.0", files={"nvidia/library/lib/library.so": "code"})
    uv("pip", "install", "--python", python, "--no-deps", library)
    plugin = wheel("wheels", "plugin", "1.0", metadata="Requires-Dist: nvidia-library")
    home = Path(
        printed(with_numpy_and(plugin, f"-f {library.parent}", python=str(python)), "plugin.__path__[0]", "plugin")
    )
    assert (path := home / "../nvidia/library/lib/library.so").is_symlink()
    assert path.read_text() == "code"


@pytest.mark.long
def test_a_wheel_is_recorded_by_its_version_where_that_tells_the_sides_apart():
    def run(pool, selection, label):
        return run_suite(pool, selection)

    def recorded(old, new):
        selection = Selection(("numpy",), ("mse",), ("float32",), families=("ordinary",))
        runs = both_sides(Current(), ([str(old)], [str(new)]), selection, run, 60)[:2]
        return [each.environment["requirements"][1:] for each in runs]

    first, patched = wheel("a", "plugin", "1.0"), wheel("b", "plugin", "1.0", "patched = True")
    assert recorded(first, wheel("a", "plugin", "2.0+ours")) == [["plugin==1.0"], ["plugin==2.0"]]
    assert recorded(first, patched) == [[f"plugin @ {first.as_uri()}"], [f"plugin @ {patched.as_uri()}"]]


@pytest.mark.acceptance
@pytest.mark.parametrize("offered_by", ["pip's settings", "PyTorch's index", "nobody"])
def test_make_takes_the_cpu_build_of_torch_where_there_is_one(offered_by, tmp_path):
    venv.create("env", with_pip=True)
    pins = write("pins.txt", f"torch==2.13.0\nuv=={version('uv')}\n")
    subprocess.run(["env/bin/pip", "install", "-q", "-c", pins, "uv"], check=True)
    cpu = wheel("cpu", "torch", "2.13.0+cpu")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
    variables["PIP_CONFIG_FILE"] = os.devnull
    if offered_by == "pip's settings":
        variables["PIP_FIND_LINKS"] = str(cpu.parent)
    builds = {"cpu": cpu} if offered_by == "PyTorch's index" else {}
    with any_index(tmp_path, [wheel("default", "torch", "2.13.0")], builds) as proxy:
        for command in (
            [ROOT / "requirements/cpu-torch.sh", "env/bin", pins, "mark"],
            ["env/bin/pip", "install", "-qr", pins],
        ):
            subprocess.run(command, env=variables | proxy, check=True)
    assert printed("env/bin/python", "torch.__version__", "torch") == (
        "2.13.0" if offered_by == "nobody" else "2.13.0+cpu"
    )
    assert Path("mark").exists() == (offered_by == "PyTorch's index")


@pytest.mark.parametrize("name,major", [("gpu", "13"), ("gpu-tensorflow", "12")])
def test_each_gpu_environment_has_one_cuda(name, major):
    target = ["--python", sys.executable, "--python-platform", "x86_64-manylinux_2_28", "--no-annotate"]
    uv("pip", "compile", *target, ROOT / f"requirements/{name}.txt", "-o", "pins.txt")
    names = [line.partition("==")[0] for line in Path("pins.txt").read_text().splitlines()]
    assert f"nvidia-cudnn-cu{major}" in names
    assert {each[-2:] for each in names if each.endswith(("-cu12", "-cu13"))} == {major}
