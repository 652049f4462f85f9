"""What the user asked for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ....errors import ParityError, require_known
from ....execution.plan import DEVICES
from ....model.formats import FORMATS
from ....worker.outputs import FORWARD, OTHER_INPUTS, SECOND
from ....worker.paired.order import FRAMEWORKS
from ....worker.wire import Mode

KERAS = "keras"
DERIVATIVES = ("gradient", OTHER_INPUTS, SECOND, FORWARD)


class Variables(NamedTuple):
    """By which the user's own code knows the three, for a test to paste."""

    function: str = "function"
    reference: str = "reference"
    example: str = "example"
    imports: tuple[str, ...] = ()


@dataclass(frozen=True)
class Asked:
    function: str  # its name in reports
    reference: str
    call: str = ""  # the options of a stock function that is the reference
    variables: Variables = field(default_factory=Variables)
    framework: str = ""  # the function's
    like_framework: str = ""
    keras_backend: str = ""
    dtypes: tuple[str, ...] = ()
    device: str = ""
    mode: Mode = "eager"
    roles: Mapping[str, str] = field(default_factory=dict)
    axes: Mapping[str, str] = field(default_factory=dict)
    gradients: tuple[str, ...] | None = None
    derivatives: tuple[str, ...] = ()  # the kinds that must be right; without any, all are tried on a few inputs
    pinned: tuple[str, ...] = ()  # options that keep their value
    in_place: bool = False
    output: int | str | None = None
    families: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    profile: str = "quick"
    seed: int = 0

    def __post_init__(self) -> None:
        require_known("framework", filter(None, (self.framework, self.like_framework)), (*FRAMEWORKS, KERAS))
        require_known("derivative", self.derivatives, DERIVATIVES)
        require_known("dtype", self.dtypes, FORMATS)
        require_known("device", filter(None, [self.device]), DEVICES)
        require_known("mode", [self.mode], ("eager", "graph", "compiled"))
        require_known("profile", [self.profile], ("quick", "full"))

    @staticmethod
    def only(what: str, names: Sequence[str], default: str = "") -> Any:
        if len(names) > 1:
            raise ParityError(f"a check against a reference takes one {what} at a time")
        return names[0] if names else default

    def backend(self, framework: str) -> str:
        """Whose tensors that framework takes."""
        return (self.keras_backend or "tensorflow") if framework == KERAS else framework


def refuse(why: str, **given: object) -> None:
    """Raises if one of these options is given."""
    if name := next((name for name, value in given.items() if value), None):
        raise ParityError(f"`{name}` {why}")


def keras_backend(active: str, *frameworks: str) -> str:
    """The one that is in use, or else the framework that the user named."""
    return active or next((each for each in frameworks if each in ("torch", "jax", "tensorflow")), "")


def importable(like: str) -> str:
    """A stock function's name, with its package's name in full."""
    return re.sub(r"^tf\.", "tensorflow.", re.sub(r"^F\.", "torch.nn.functional.", like))


NEEDS_AN_EXAMPLE = "is for a check against your own reference, which needs an example too"
NEEDS_NO_EXAMPLE = "is only for a stock loss without an example: here the example says how the function is called"
