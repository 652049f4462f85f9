"""Calls to uv."""

import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from ..errors import ParityError

Pins = dict[str, str]  # by canonical name, a requirement that allows one release


class InstallError(ParityError):
    """uv's own reason follows the first line."""


def uv(*arguments: str | Path) -> None:
    done = subprocess.run([find_uv_bin(), "--quiet", "--color=never", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise InstallError(f"uv {arguments[0]} {arguments[1]} failed:\n{done.stderr.strip()}")


def resolve(
    python: str, requirements: Sequence[str], prefer: Iterable[str] = (), exclude: Iterable[str] = (), deps: bool = True
) -> Pins:
    """A requirement is a specifier, a wheel or a requirements file."""
    sources = [each for each in requirements if Path(each).is_file() and not each.endswith((".whl", ".tar.gz"))]
    with tempfile.TemporaryDirectory() as folder:
        contents = {"in": [each for each in requirements if each not in sources], "out": prefer, "exclude": exclude}
        paths = {name: Path(folder, f"{name}.txt") for name in contents}
        for name, lines in contents.items():
            paths[name].write_text("".join(f"{line}\n" for line in lines))
        flags = ["--python", python, "--no-header", "--no-annotate", *["--no-deps"] * (not deps)]
        uv("pip", "compile", *flags, "--excludes", paths["exclude"], "-o", paths["out"], "--", paths["in"], *sources)
        lines = paths["out"].read_text().splitlines()
    return {name_of(line): line for line in lines if line and not line.startswith(("#", " ", "-"))}


def name_of(pin: str) -> str:
    if pin.endswith(".whl") and " @ " not in pin:  # a path stands without a name
        return canonicalize_name(Path(pin).name.partition("-")[0])
    return canonicalize_name(Requirement(pin).name)


def version_of(pin: str) -> str:
    """Empty for a pin on a URL that does not say."""
    return Path(pin).name.split("-")[1] if pin.endswith(".whl") else pin.partition("==")[2]
