"""Says a run's files without the folders of the machine that made it."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote, urlsplit


def path(name: str, beside: Collection[str] = ()) -> str:
    """An absolute path is given from the working folder if the file lies in it, and otherwise by its name.

    A fixture is named after its folder too if one of those `beside` it has the same stem, so that folder stays.
    """
    if not os.path.isabs(name):
        return name
    whole, here = Path(os.path.abspath(name)), Path.cwd()
    if whole.is_relative_to(here) and here != here.parent:
        return str(whole.relative_to(here))
    shares_stem = sum(Path(other).stem == whole.stem for other in beside) > 1
    return f"{whole.parent.name}/{whole.name}" if shares_stem else whole.name


def requirement(text: str) -> str:
    """A local wheel or checkout becomes a relative path, which `--with` takes too."""
    _, _, url = text.partition(" @ ")
    parts = urlsplit(url)
    if not parts.scheme.endswith("file"):
        return text
    return f"./{path(unquote(parts.path).partition('@')[0] if '+' in parts.scheme else unquote(parts.path))}"


def flags(value: str) -> str:
    """A variable such as XLA_FLAGS, without the flags that name a folder."""
    return " ".join(word for word in value.split() if not re.search(r"(^|=)[\"']?[/~]", word))
