"""Lock files. Of what they hold, only the frameworks and what those need are looked up."""

import html
import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ....errors import ParityError
from ....machine import gpus
from ..packages import CUDA_PREFIXES, Pin, is_essential
from ..uv import Uv
from .ask import Ask
from .project import refuse_conflicts

# From this revision on, uv exports a uv.lock without its project. An earlier one holds enough to export everything.
_STANDALONE_REVISION = 5


@dataclass
class Locked:
    pin: Pin
    marker: str
    applies: bool  # to this Python and platform
    hashes: list[str] = field(default_factory=list)  # such as sha256:...
    links: list[str] = field(default_factory=list)  # to its files


def read_pylock(uv: Uv, path: Path, document: dict[str, Any], overridden: frozenset[str] = frozenset()) -> Ask:
    if not document["lock-version"].startswith("1."):
        raise ParityError(f"{path} has lock-version {document['lock-version']}, and only 1.x can be read")
    python = uv.current.markers["python_full_version"]
    ask = Ask()
    if python not in SpecifierSet(document.get("requires-python", "")):
        ask.notes.append(f"{path.name} is for Python {document['requires-python']}, and the checks ran on {python}.")
    groups = [*document.get("dependency-groups", ()), *document.get("default-groups", ())]
    chosen = {"extras": frozenset(document.get("extras", ())), "dependency_groups": frozenset(groups)}
    packages = []
    for package in document["packages"]:
        marker = package.get("marker", "")
        applies = not marker or Marker(marker).evaluate({**uv.current.markers, **chosen}, "lock_file")
        files = [*package.get("wheels", ()), *filter(None, [package.get("sdist")])]
        hashes = [f"sha256:{file['hashes']['sha256']}" for file in files if "sha256" in file.get("hashes", ())]
        links = [_location(file, path.parent) for file in files]
        packages.append(Locked(_pylock_pin(package, path.parent), marker, applies, hashes, links))
    return ask + _ask(uv, path, packages, overridden)


def read_uv_lock(uv: Uv, path: Path, document: dict[str, Any]) -> Ask:
    refuse_conflicts(path, document)
    for package in document["package"]:  # uv reads the file only as uv.lock, so a copy's paths must be absolute
        _anchor(package, path.parent)
    document["revision"] = max(document.get("revision", 0), _STANDALONE_REVISION)
    folder = uv.write("uv.lock", [tomlkit.dumps(document)]).parent
    everything = ["--all-packages", "--all-extras", "--all-groups", "--python", uv.current.python]
    uv.run(f"read {path}", "export", "--frozen", *everything, "-o", "pylock.toml", folder=folder)
    overridden = frozenset(each["name"] for each in document.get("manifest", {}).get("overrides", ()))
    return read_pylock(uv, path, tomllib.loads((folder / "pylock.toml").read_text("utf-8")), overridden)


def read_poetry_lock(uv: Uv, path: Path, document: dict[str, Any]) -> Ask:
    extras = ["", *document.get("extras", ())]
    packages, pages = [], []
    for package in document["package"]:
        markers = _poetry_markers(package)
        applies = not markers or any(uv.current.applies(Marker(each), extra) for each in markers for extra in extras)
        pin, source = _poetry_pin(package, path.parent), package.get("source", {})
        hashes = [file["hash"] for file in package.get("files", ()) if file["hash"].startswith("sha256:")]
        packages.append(Locked(pin, " or ".join(f"({each})" for each in markers), applies, hashes))
        if applies and source.get("type") == "legacy" and (is_essential(pin.name) or "+" in pin.version):
            pages.append(f"--find-links={source['url'].rstrip('/')}/{pin.name}/")
    return _ask(uv, path, packages) + Ask(options=pages)


def _ask(uv: Uv, path: Path, packages: list[Locked], overridden: frozenset[str] = frozenset()) -> Ask:
    here: dict[str, Locked] = {}
    for package in (each for each in packages if each.applies):
        first = here.setdefault(package.pin.name, package)
        if first.pin != package.pin:
            raise ParityError(f"{path} holds both {first.pin} and {package.pin}: export the one that you use")
    # A lock does not say that CUDA's libraries came by an extra, so nothing would be seen to need them.
    wanted = [name for name in here if is_essential(name) or (gpus() and name.startswith(CUDA_PREFIXES))]
    links = (f'<a href="{html.escape(link)}"></a>' for package in here.values() for link in package.links)
    forced = [package.pin for name, package in here.items() if name in overridden]
    elsewhere = [each for each in packages if not each.applies and is_essential(each.pin.name)]
    return Ask(
        files=[uv.write(f"{path.name}.txt", (here[name].pin for name in wanted))],
        options=[
            f"--constraints={uv.write('locked.txt', map(_constraint, here.values()))}",
            f"--overrides={uv.write('overrides.txt', forced)}",
            f"--find-links={uv.write('links.html', links).as_uri()}",
        ],
        written=[Requirement(str(package.pin)) for package in here.values()],
        elsewhere=[Requirement(f"{each.pin} ; {each.marker}") for each in elsewhere],
        hashes={name: package.hashes for name, package in here.items()},
    )


def _constraint(package: Locked) -> str:
    """The hashes do not fit another build of torch, where the user asks for one."""
    other_build = package.pin.name == "torch" and "UV_TORCH_BACKEND" in os.environ
    hashes = [] if other_build or package.pin.url else package.hashes
    return " ".join([str(package.pin), *(f"--hash={each}" for each in hashes)])


def _pylock_pin(package: dict[str, Any], folder: Path) -> Pin:
    name = canonicalize_name(package["name"])
    if source := package.get("vcs"):
        url = f"{source['type']}+{_location(source, folder)}@{source['commit-id']}"
    elif source := package.get("directory") or package.get("archive"):
        url = _location(source, folder)
    else:
        return Pin(name, package["version"])
    return Pin(name, url=url + _subdirectory(source))


def _poetry_pin(package: dict[str, Any], folder: Path) -> Pin:
    name, source = canonicalize_name(package["name"]), package.get("source", {})
    match source.get("type"):
        case "git":
            url = f"git+{source['url']}@{source['resolved_reference']}"
        case "url":
            url = source["url"]
        case "file" | "directory":
            url = _location({"path": source["url"]}, folder)
        case _:
            return Pin(name, package["version"])
    return Pin(name, url=url + _subdirectory(source))


def _poetry_markers(package: dict[str, Any]) -> list[str]:
    """A package applies if any of them does, or if there are none. Each of its groups may have its own."""
    markers = package.get("markers", {})
    if isinstance(markers, str):
        return [markers]
    return list(markers.values()) if markers.keys() >= set(package.get("groups", ())) else []


def _anchor(entry: Any, folder: Path) -> None:
    """Makes the local sources of a uv.lock's package absolute, with those by which it names other packages."""
    if isinstance(entry, dict):
        source = entry.get("source", {})
        for kind in source.keys() & {"registry", "path", "directory", "editable"}:
            if "://" not in source[kind]:
                source[kind] = os.path.abspath(folder / source[kind])
        entry = [value for key, value in entry.items() if key not in ("source", "metadata")]
    if isinstance(entry, list):
        for each in entry:
            _anchor(each, folder)


def _location(source: dict[str, Any], folder: Path) -> str:
    return Path(os.path.abspath(folder / source["path"])).as_uri() if "path" in source else source["url"]


def _subdirectory(source: dict[str, Any]) -> str:
    return f"#subdirectory={source['subdirectory']}" if source.get("subdirectory") else ""
