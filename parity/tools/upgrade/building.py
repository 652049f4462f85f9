"""Builds a side's environment, or finds it in the cache.

A package at the current environment's version is linked, not installed. Nothing is written to that environment.
"""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ...errors import ParityError
from ...machine import CACHE
from .choosing import Choice
from .environments import installed_in
from .packages import LEGACY_KERAS, Pin
from .providers import LEGACY_SWITCH
from .uv import Uv

_SEAL = "seal"  # a file that holds the fingerprint of the rest
_LINKED = "import os, site; site.addsitedir(os.path.join(site.getsitepackages()[0], '../linked'))\n"
_LEGACY_SWITCH = f"import os; os.environ['{LEGACY_SWITCH}'] = '1'\n"
_LEGACY_KERAS = "import sys\nimport tf_keras\nsys.modules['keras'] = tf_keras\n"


@dataclass(frozen=True)
class Built:
    python: str
    packages: dict[str, Distribution]  # by name, those that it is meant to import


def build(uv: Uv, choice: Choice) -> Built:
    current = uv.current
    same = {name: current.installed[name] for name, pin in choice.pins.items() if current.pins.get(name) == pin}
    legacy = any(name in LEGACY_KERAS for name in choice.pins)
    if len(same) == len(choice.pins) and not legacy:
        return Built(current.python, same)

    # A system package may come without the list of its files.
    linked = {name: distribution for name, distribution in same.items() if distribution.read_text("RECORD")}
    missing = [pin for name, pin in choice.pins.items() if name not in linked]
    home = CACHE / "environments" / _key(uv, choice, missing, linked.values())
    if not _is_intact(home):
        with _drafting(home) as draft:
            if not _is_intact(home):  # or else another command has built it meanwhile
                _install(uv, draft, choice, missing)
                _link(_site(draft), linked.values())
                if legacy:
                    (_site(draft) / "legacy-keras.pth").write_text(_LEGACY_SWITCH)
                    (_site(draft) / "keras.py").write_text(_LEGACY_KERAS)
                (draft / _SEAL).write_text(_fingerprint(draft))
                _put_in_place(draft, home)
    return Built(str(home / "bin" / "python"), linked | installed_in([str(_site(home))]))


@contextmanager
def _drafting(home: Path) -> Iterator[Path]:
    """A place for a draft, which one command has at a time. What a killed command left is removed."""
    prefix = f"{home.name}.draft-"
    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        with home.with_suffix(".lock").open("w") as lock:
            with suppress(OSError):  # some network file systems have no locks, and there each command builds its own
                fcntl.flock(lock, fcntl.LOCK_EX)
                for left in home.parent.glob(f"{prefix}*"):
                    shutil.rmtree(left, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix=prefix, dir=home.parent) as folder:
                yield Path(folder, "draft")
    except OSError as error:
        reason = f"{error.strerror}. On Linux, XDG_CACHE_HOME chooses the folder"
        raise ParityError(f"cannot build an environment in {home.parent}: {reason}") from None


def _put_in_place(draft: Path, home: Path) -> None:
    if home.exists() and not _is_intact(home):
        home.rename(draft.with_name("damaged"))
    try:
        draft.rename(home)
    except OSError:
        if not _is_intact(home):  # or else another command was quicker
            raise


def _key(uv: Uv, choice: Choice, missing: list[Pin], linked: Iterable[Distribution]) -> str:
    facts = [uv.current.python, uv.current.build, *choice.resolution.indexes]
    facts += sorted(f"{pin} {_content(pin)} {choice.side.ask.hashes.get(pin.name, '')}" for pin in missing)
    facts += sorted(f"{each.locate_file('')} {each.read_text('RECORD')}" for each in linked)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _content(pin: Pin) -> str:
    """A local file or folder can change under one name."""
    if not pin.url.startswith("file:"):
        return ""
    path = Path(url2pathname(urlsplit(pin.url).path))
    return _fingerprint(path) if path.is_dir() else hashlib.sha256(path.read_bytes()).hexdigest()


def _install(uv: Uv, home: Path, choice: Choice, missing: list[Pin]) -> None:
    uv.run("make an environment", "venv", "--relocatable", "--no-project", "--python", uv.current.python, home)
    if missing:
        leave_out = choice.resolution.pins.keys() - {pin.name for pin in missing}
        uv.install(home / "bin" / "python", choice.side.sources, missing, leave_out)


def _link(site: Path, linked: Iterable[Distribution]) -> None:
    """The links are in a folder that no installer looks at, so none can remove files through them."""
    (folder := site.parent / "linked").mkdir()
    (site / "linked.pth").write_text(_LINKED)
    for distribution in linked:
        files = distribution.files or []
        links = {folder / top: top for top in {file.parts[0] for file in files} - {"..", "__pycache__", "nvidia"}}
        # A framework finds CUDA's libraries by their path from its own files, so those go where it is installed.
        links |= {site / file: str(file) for file in files if file.parts[0] == "nvidia" and file.suffix != ".pyc"}
        for link, target in links.items():
            if not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(str(distribution.locate_file(target)))


def _site(home: Path) -> Path:
    return next(home.glob("lib/*/site-packages"))


def _is_intact(home: Path) -> bool:
    return (home / _SEAL).is_file() and (home / _SEAL).read_bytes() == _fingerprint(home).encode()


def _fingerprint(top: Path) -> str:
    """Changes when a file in the folder is added, removed or written to. Links are not followed."""
    facts = []
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name not in ("__pycache__", ".git")]
        for path in (Path(folder, name) for name in (*folders, *files)):
            if path.is_symlink():
                facts.append(f"{path.relative_to(top)} {path.readlink()}")
            elif path.is_file() and path != top / _SEAL:
                facts.append(f"{path.relative_to(top)} {path.stat().st_size} {path.stat().st_mtime_ns}")
    return hashlib.sha256(repr(sorted(facts)).encode()).hexdigest()
