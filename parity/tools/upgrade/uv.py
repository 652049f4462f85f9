"""Calls to uv, which parses requirements, resolves them and installs them."""

import re
import tempfile
import tomllib
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from ...errors import ParityError
from ...execution.programs import completed
from . import uv_settings
from .environments import Current, requirements_of
from .packages import Pin, Pins

_NAMED = re.compile(r"(?P<name>[\w.-]+)(?:==(?P<version>\S+)| @ (?P<url>\S+))")


class InstallError(ParityError):
    """Holds uv's own reason."""


@dataclass(frozen=True)
class Sources:
    """Requirements, as uv takes them."""

    files: tuple[Path, ...] = ()
    options: tuple[str, ...] = ()  # such as constraints and places to look in
    folder: Path = field(default_factory=Path.cwd)  # where relative paths start

    def plus(self, *files: Path, options: Iterable[str] = ()) -> Sources:
        return replace(self, files=(*self.files, *files), options=(*self.options, *options))


@dataclass(frozen=True)
class Resolution:
    pins: Pins
    indexes: tuple[str, ...] = ()  # the options that name where the releases were found


class Uv:
    """uv for one environment's Python, with a scratch folder for the files that it is given."""

    def __init__(self, current: Current) -> None:
        self.current, settings = current, tomlkit.dumps(uv_settings.settings())
        self._scratch = tempfile.TemporaryDirectory(prefix="parity-")
        self._settings = self.write("uv.toml", [settings])
        self._private_builds = self.new_folder()
        for name in filter(current.is_private, current.installed):
            self._offer(name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch.name))

    def write(self, name: str, lines: Iterable[object]) -> Path:
        path = self.new_folder() / name
        path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return path

    def run(self, purpose: str, *arguments: str | Path, folder: Path | None = None) -> None:
        command = [find_uv_bin(), "--quiet", "--color=never", "--config-file", str(self._settings), *arguments]
        variables = uv_settings.variables() | {"UV_NO_WRAP": "1"}
        done = completed(command, folder, variables)
        if done.returncode:
            reason = re.sub(rf"[^\s`]*{re.escape(Path(self._scratch.name).name)}/\w+/", "", done.stderr)
            reason = " ".join(re.sub(r"\n\s*cause:", ":", reason).split()).removeprefix("error: ")
            raise InstallError(f"cannot {purpose}: {reason}")

    def parse(self, path: Path, folder: Path) -> list[Requirement]:
        """What a requirements file asks for, with the files that it includes. Nothing is resolved."""
        project = self.write("pyproject.toml", ["[project]", "name = 'parity-side'", "version = '0'"])
        options = ["--frozen", "--raw", "--no-workspace", "--python", self.current.python]
        self.run(f"read {path.name}", "add", *options, "--project", project.parent, "-r", path, folder=folder)
        return [Requirement(text) for text in tomllib.loads(project.read_text())["project"].get("dependencies", ())]

    def resolve(self, sources: Sources, prefer: Iterable[Pin] = ()) -> Resolution:
        # uv keeps to the versions that its output file already has, where it can.
        output = self.write("pins.txt", (f"{pin.name}=={pin.version}" for pin in prefer if pin.version))
        options = ["--annotation-style=line", "--emit-index-url", "--emit-find-links", "-o", str(output)]
        self._compile(sources, *options)
        pins: Pins = {}
        indexes, local_origins = [], []
        for line in filter(None, output.read_text("utf-8").splitlines()):
            text, _, via = line.partition("  # via ")
            if line.startswith("--"):
                indexes.append(line)
            elif named := _NAMED.match(text):
                name = canonicalize_name(named["name"])
                pins[name] = Pin(name, named["version"] or "", named["url"] or "", tuple(via.split(", ")))
            else:
                local_origins += via.split(", ")
        if local_origins:
            remote = [name for name, pin in pins.items() if not pin.url.startswith("file:")]
            pins = {pin.name: pin for pin in self._local_pins(sources, remote, tuple(local_origins))} | pins
        return Resolution(pins, tuple(line for line in indexes if self._scratch.name not in line))

    def newest(self, requirement: str, any_python: bool = False) -> str:
        """The newest version that meets a requirement."""
        sources = Sources((self.write("requirement.txt", [requirement]),), ("--no-deps",))
        if any_python:  # then there is a line for each range of Python versions, the newest release last
            sources = sources.plus(options=["--universal"])
        (pin,) = self.resolve(sources).pins.values()
        return pin.version

    def install(self, python: Path, sources: Sources, pins: list[Pin], leave_out: Iterable[str]) -> None:
        """The sources give their indexes and hashes. Files are copied, so that no harm to them reaches uv's cache."""
        files = [f"--requirements={path}" for path in (*sources.files, self.write("pins.txt", pins))]
        options = ["--no-deps", "--no-editable", "--link-mode=copy", *uv_settings.link_options(), *sources.options]
        options += [f"--refresh-package={pin.name}" for pin in pins if pin.url]  # a folder's code can have changed
        excluded = self.write("excluded.txt", leave_out)
        arguments: list[str | Path] = ["pip", "install", "--python", python, "--excludes", excluded, *options, *files]
        self.run("install the packages", *arguments, folder=sources.folder)

    def _compile(self, sources: Sources, *options: str) -> None:
        common = ["--python", self.current.python, "--no-header", f"--find-links={self._private_builds}"]
        common += uv_settings.link_options()
        arguments: list[str | Path] = ["pip", "compile", *common, *options, *sources.options, "--", *sources.files]
        self.run("resolve the requirements", *arguments, folder=sources.folder)

    def _local_pins(self, sources: Sources, others: Iterable[str], needed_by: tuple[str, ...]) -> list[Pin]:
        """uv prints a local folder or file without its name and its full path, except in a pylock.toml."""
        output = self.new_folder() / "pylock.toml"
        self._compile(sources, f"--excludes={self.write('others.txt', others)}", "-o", str(output))
        pins = []
        for package in tomllib.loads(output.read_text("utf-8"))["packages"]:
            path = (package.get("directory") or package["archive"])["path"]
            pins.append(Pin(package["name"], "", (output.parent / path).resolve().as_uri(), needed_by))
        return pins

    def _offer(self, name: str) -> None:
        """Shows an installed build to the resolver, as a wheel that holds only metadata. It is never installed."""
        distribution = self.current.installed[name]
        stem = f"{name.replace('-', '_')}-{distribution.version}"
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {distribution.version}"]
        fields += [f"Provides-Extra: {extra}" for extra in distribution.metadata.get_all("Provides-Extra", [])]
        fields += [f"Requires-Dist: {requirement}" for requirement in requirements_of(distribution)]
        with zipfile.ZipFile(self._private_builds / f"{stem}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(fields))
