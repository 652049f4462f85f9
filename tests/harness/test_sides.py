"""What the two sides of an upgrade come to: whatever uv's settings say, and from every kind of file."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from packages import any_index, index, planned, project, uv, versions, wheel, write

from parity.errors import ParityError

OLD, NEW, BUMP = "optax==0.2.5", "optax==0.2.6", ["0.2.5", "0.2.6"]
POETRY_LOCK = Path(__file__).with_name("data") / "optax-0.2.5.poetry.lock"  # written by `poetry lock`
slow = pytest.mark.acceptance


def slowly(*values):
    return [pytest.param(value, marks=slow) for value in values]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(*arguments, **options):
    with pytest.raises(ParityError) as raised:
        planned(*arguments, **options)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def test_no_setting_of_uv_chooses_a_version(tmp_path, monkeypatch):
    choosing = """
        override-dependencies = ["optax==0.2.9"]
        constraint-dependencies = ["optax>0.2.7"]
        exclude-newer = "2024-01-01"
        resolution = "lowest"
        pip = { no-emit-package = ["optax"], no-deps = true, generate-hashes = true }
    """
    write("uv.toml", choosing)
    write("user/uv/uv.toml", choosing)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    for name in ("UV_OVERRIDE", "UV_CONSTRAINT", "UV_EXCLUDE"):
        monkeypatch.setenv(name, str(write("other.txt", "optax==0.2.9")))
    monkeypatch.setenv("UV_EXCLUDE_NEWER", "2024-01-01")
    comparison = planned([OLD], ["optax<0.2.7"])
    assert versions(comparison) == BUMP
    assert "chex" in comparison.old.pins
    assert comparison.implementations == ("optax",)


@pytest.mark.parametrize("place", ["project", "user", "UV_INDEX", "UV_FIND_LINKS", "file"])
def test_the_user_s_indexes_are_used(place, tmp_path, monkeypatch):
    private, asked = index("private", "optax", "7.0"), "optax==7.0"
    if place == "project":  # with a relative path, and found from a folder below
        project("pyproject.toml", more='[[tool.uv.index]]\nurl = "private"\n')
        monkeypatch.chdir(private)
    elif place == "user":
        write("user/uv/uv.toml", '[pip]\nfind-links = ["../../private/optax"]')
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    elif place == "UV_INDEX":
        monkeypatch.setenv(place, private.as_uri())
    elif place == "UV_FIND_LINKS":
        monkeypatch.setenv(place, "private/optax")
    else:
        asked = write("pins.txt", f"--extra-index-url {private.as_uri()}\n{asked}")
    assert planned([], [asked]).new.pins["optax"].version == "7.0"


@pytest.mark.long
@pytest.mark.parametrize(
    "old,new,implementations",
    [
        ([NEW], ["optax>0.2.5,<0.2.7"], ()),
        ([OLD], [NEW], ["torch"]),
        (["keras==3.15.1"], ["keras==3.16.0"], ["tf.nn"]),  # TensorFlow needs Keras, but these checks do not
        (["pins.txt"], ["./pins.txt"], ()),
    ],
)
def test_sides_that_come_to_the_same_are_refused(old, new, implementations):
    write("pins.txt", NEW)
    assert "nothing to compare" in refusal(old, new, implementations)


def test_a_newest_release_that_needs_a_newer_python_is_named(monkeypatch):
    path = wheel("private", "optax", "7.0", metadata="Requires-Python: >=3.99")
    page = write("private/links.html", f'<a href="{path.name}" data-requires-python="&gt;=3.99"></a>')
    monkeypatch.setenv("UV_FIND_LINKS", page.absolute().as_uri())
    assert any("The newest optax, 7.0, does not install" in note for note in planned([OLD], ["optax"]).notes)


def test_an_unrelated_package_is_neither_compared_nor_installed():
    comparison = planned([write("a.txt", f"{OLD}\nsix==1.15.0")], [write("b.txt", f"{OLD}\nsix==1.16.0")])
    assert comparison.compared == set()
    assert "six" not in comparison.new.pins


def test_a_pin_that_its_marker_rules_out_is_never_passed_over():
    never = "; python_version >= '3.99'"
    assert "rules it out" in refusal([OLD], [NEW + never])
    assert "rules it out" in refusal([OLD], [write("b.txt", NEW + never)])
    assert "rules it out" in refusal([write("a.txt", OLD + never)], ["b.txt"])
    # One that stays as it was does not stand in the way.
    elsewhere = "\ntorch==2.0.0; sys_platform == 'win32'"
    assert versions(planned([write("a.txt", OLD + elsewhere)], [write("b.txt", NEW + elsewhere)])) == BUMP


@pytest.mark.parametrize("line", ["-r nested/ml.txt", "-e .", *slowly("./lib")])
def test_each_checkout_has_its_own_included_files_and_projects(line, tmp_path, monkeypatch):
    for folder, pin in (("base", OLD), ("head", NEW)):
        subprocess.run(["git", "init", "-q", folder], check=True)
        write(f"{folder}/nested/ml.txt", pin)
        project(f"{folder}/pyproject.toml", pin)
        project(f"{folder}/lib/pyproject.toml", pin)
        write(f"{folder}/requirements.txt", line)
    monkeypatch.chdir("head")
    comparison = planned([tmp_path / "base/requirements.txt"], ["requirements.txt"])
    assert versions(comparison) == BUMP
    assert "job" not in comparison.new.pins
    assert "own checkout" in refusal([write("base.txt", line)], ["requirements.txt"])


def test_a_project_saved_alone_still_shares_its_members():
    write("member/pyproject.toml", f"[project]\nname = 'member'\nversion = '1'\ndependencies = ['{NEW}']")
    project("pyproject.toml", "member", more="[tool.uv.sources]\nmember = { path = 'member' }")
    assert "own checkout" in refusal([shutil.copy("pyproject.toml", "base.toml")], ["pyproject.toml"])


def as_windows_saves(path, name, encoding):
    Path(name).write_text(Path(path).read_text(), encoding, newline="\r\n")
    return name


@pytest.mark.long
@pytest.mark.parametrize("encoding", ["utf-16", *slowly("utf-8-sig")])
@pytest.mark.parametrize(
    "kind", ["uv.lock", "pyproject.toml", "poetry.lock", "env.yml", *slowly("pylock.toml", "hashed.txt")]
)
def test_each_kind_of_file_under_another_name(kind, encoding):
    project("job/pyproject.toml", more=f"[project.optional-dependencies]\ntrain = ['{OLD}']")
    write("job/env.yml", f"name: café\ndependencies:\n  - python\n  - pip:\n    - {OLD}\n")
    shutil.copy(POETRY_LOCK, "job/poetry.lock")
    if kind == "uv.lock":
        uv("lock", cwd="job")
    elif kind in ("pylock.toml", "hashed.txt"):
        uv("pip", "compile", "--all-extras", "--generate-hashes", "pyproject.toml", "-o", kind, cwd="job")
    assert versions(planned([as_windows_saves(f"job/{kind}", "base", encoding)], [NEW])) == BUMP


@pytest.mark.parametrize("revision", ["", "revision = 3\n"], ids=["uv-0.5", "uv-0.8"])
def test_a_lock_that_an_older_uv_wrote(revision):
    wheel("job/vendor", "optax", "7.0")
    source = "[tool.uv.sources]\noptax = { path = 'vendor/optax-7.0-py3-none-any.whl' }"
    project("job/pyproject.toml", more=f"[dependency-groups]\ntrain = ['optax']\n{source}")
    uv("lock", cwd="job")
    write("job/uv.lock", re.sub(r"revision = \d+\n", revision, Path("job/uv.lock").read_text()))
    assert planned([], ["job/uv.lock"]).new.pins["optax"].url.endswith("optax-7.0-py3-none-any.whl")


def test_a_project_s_own_groups_overrides_and_sources_count():
    project("a/pyproject.toml", "optax>=0.2.8", more=f"[tool.uv]\noverride-dependencies = ['{OLD}']")
    wheel("b/vendor", "optax", "7.0")
    source = "[tool.uv.sources]\noptax = { path = 'vendor/optax-7.0-py3-none-any.whl' }"
    project("b/pyproject.toml", more=f"[dependency-groups]\ntrain = ['optax']\n{source}")
    comparison = planned(["a/pyproject.toml"], ["b/pyproject.toml"])
    assert comparison.old.pins["optax"].version == "0.2.5"
    assert comparison.new.pins["optax"].url == Path("b/vendor/optax-7.0-py3-none-any.whl").absolute().as_uri()


def test_a_lock_brings_its_own_index_and_the_release_for_this_python():
    wheel("job/private/optax", "optax", "8.0")
    index("job/private", "optax", "7.0+ours")
    write("job/private/optax/index.html", "".join(f'<a href="{n}"></a>' for n in os.listdir("job/private/optax")))
    forks = "optax<8; python_version < '3.99'", "optax==8.0; python_version >= '3.99'"
    project("job/pyproject.toml", *forks, more='[[tool.uv.index]]\nurl = "private"')
    uv("lock", cwd="job")
    assert planned([], ["job/uv.lock"]).new.pins["optax"].version == "7.0+ours"


@pytest.mark.parametrize(
    "spec,version",
    [
        ("optax=0.2.5=pyhd8ed1ab_0", "0.2.5"),
        ("conda-forge::optax >=0.2.4, <0.2.7", "0.2.6"),
        ("optax=0.1", "0.1.9"),
        ("optax 0.2.5 py*", "0.2.5"),
    ],
)
def test_conda_s_versions_keep_their_meaning(spec, version):
    environment = write("environment.yml", f"dependencies:\n- python=3.9\n- libgcc=14.2.0=h767d61c_2\n- {spec}")
    comparison = planned([], [environment])
    assert comparison.new.pins["optax"].version == version
    assert any("python=3.9" in note for note in comparison.notes)


def test_a_build_of_torch_comes_from_its_own_index(tmp_path, monkeypatch, bare):
    wheels = [wheel("served", *each) for each in (("torch", "2.1.0+cu126"), ("numpy", "2.0"), ("packaging", "25.0"))]
    with any_index(tmp_path, wheels[1:], {"cu126": wheels[0]}) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert planned([], ["torch==2.1.0+cu126"], python=bare[0]).new.pins["torch"].version == "2.1.0+cu126"


@slow
def test_an_installed_build_that_no_index_has_stands_for_its_release(bare):
    python, _ = bare
    uv("pip", "install", "--python", python, "--no-deps", wheel("wheels", "optax", "0.2.5+ours"))
    for asked in (OLD, "optax==0.2.5+ours"):
        assert versions(planned([asked], [NEW], python=python)) == ["0.2.5+ours", "0.2.6"]


@slow
def test_a_nightly_takes_the_place_of_its_framework():
    comparison = planned([], ["keras-nightly"], ["keras-tensorflow"])
    assert {"keras", "keras-nightly"} & comparison.new.pins.keys() == {"keras-nightly"}


@slow
def test_tf_keras_takes_the_place_of_keras(monkeypatch):
    monkeypatch.delenv("TF_USE_LEGACY_KERAS", raising=False)
    comparison = planned([], ["tf-keras", "tensorflow-cpu"])
    assert {"keras", "tf-keras", "tensorflow", "tensorflow-cpu"} & comparison.new.pins.keys() == {
        "tf-keras",
        "tensorflow-cpu",
    }
    assert comparison.implementations == ("keras-tensorflow", "tf.nn")

    both = [write("a.txt", "tf-keras\nkeras==3.15.1")], [write("b.txt", "tf-keras\nkeras==3.16.0")]
    assert "TF_USE_LEGACY_KERAS" in refusal(*both)
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "0")
    assert versions(planned(*both), "keras") == ["3.15.1", "3.16.0"]


@slow
def test_cuda_carries_over_to_other_releases(bare):
    python, site = bare
    for name, version in (("nvidia_cudnn_cu12", "9.10.2.21"), ("jax_cuda12_plugin", "0.10.2"), ("jax", "0.10.2")):
        write(site / f"{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n")
    pins = planned([], ["tensorflow==2.21.0"], ["tf.nn"], python).new.pins
    assert pins["nvidia-cudnn-cu12"].version == "9.10.2.21"
    assert "nvidia-cublas-cu12" in pins
    assert planned([], ["jax==0.10.1"], ["optax"], python).new.pins["jax-cuda12-plugin"].version == "0.10.1"


@pytest.mark.parametrize(
    "name,text,cause",
    [
        ("requirments.txt", None, "there is no file"),
        ("optax=0.2.5", None, "neither a file nor a requirement"),
        ("empty.txt", "# nothing\n", "no requirements"),
        ("pins.txt", "-r gone.txt", "gone.txt"),
        ("uv.lock", "version = 1\n<<<<<<< HEAD\n[[package]]\n", "line 2"),
        ("pylock.toml", "lock-version = '1.0'\n[[packages]]\nversion = '1'", "lacks the key 'name'"),
        ("pdm.lock", "[metadata]\ncontent_hash = ''\n[[package]]\n", "export it"),
        ("pyproject.toml", "[tool.poetry.dependencies]\noptax = '^0.2'", "poetry.lock"),
        ("pyproject.toml", "[project]\nname = 'job'\n[tool.poetry.group.ml.dependencies]\noptax = '*'", "poetry.lock"),
        ("base.toml", "[project]\nname = 'job'\ndynamic = ['dependencies']", "whole checkout"),
        ("environment.yml", "dependencies: [", "cannot read"),
    ],
)
def test_bad_input_names_its_cause(name, text, cause):
    if text is not None:
        write(name, text)
    assert cause in refusal([], [name])
