"""The commands' arguments."""

import ast
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any, NoReturn

from ..errors import ParityError

OUTPUTS = ("html", "markdown", "json", "junit")
SELECT = {
    "impl": "torch, keras-tensorflow, keras-jax, keras-torch, tf.nn, optax or numpy",
    "loss": "such as cross_entropy, bce or mse",
    "dtype": "float32, float64, float16 or bfloat16",
    "mode": "eager, graph or compiled",
    "device": "cpu or cuda",
    "family": "a family of inputs, such as ordinary or saturated",
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ParityError(f"{message} (see {self.prog} --help)")


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def _seconds(text: str) -> float:
    if not float(text) > 0:
        raise ArgumentTypeError(f"{text!r} is not a positive number")
    return float(text)


def _value(text: str) -> Any:
    """A Python literal, or else a string that needs no quotes."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except ValueError, SyntaxError:
        return text


def _pin(text: str) -> tuple[str, Any]:
    keyword, _, value = text.partition("=")
    if not value:
        raise ArgumentTypeError(f"{text!r} should be KEYWORD=VALUE, such as reduction=sum")
    return keyword, _value(value)


def parser() -> ArgumentParser:
    top = _Parser(
        prog="parity",
        description="Checks that loss functions agree across frameworks, in value and gradient.",
        epilog="Exit status: 0 nothing found, 1 a finding, 2 could not run.",
    )
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *groups: Any) -> ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        for group in groups:
            group(sub)
        return sub

    run = command("run", "run the suite", _select, _job, _fixture, _workers, _with, _require, _accept, _out, _outputs)
    run.set_defaults(profile="")
    run.add_argument("--baseline", type=Path, metavar="RUN", help="judge by what changed since this stored run")
    run.add_argument("--check", metavar="CHECK_ID", help="run just this check")
    run.add_argument("--was", default="", metavar="PIN", help="with --check: fail unless it still does this")
    run.add_argument("--shard", default="1/1", metavar="I/N", help="run the I-th of N parts, for `parity merge`")

    record = command("record", "run a script, and write its loss calls to a job file")
    record.add_argument("--out", required=True, metavar="JOB.toml", help="the job file to write")
    record.add_argument("--steps", type=_natural, default=0, metavar="N", help="end the script after this many steps")
    record.add_argument("--values", action="store_true", help="also keep one batch of each call, beside the job file")
    record.add_argument("script", nargs="+", metavar="COMMAND", help="after --, such as: -- python train.py")

    merge = command("merge", "join the shards of a run", _accept, _out, _outputs)
    merge.add_argument("shards", type=Path, nargs="+", metavar="RUN")

    command("report", "report a stored run", _accept, _outputs).add_argument("run", type=Path, metavar="RUN")
    repro = command("repro", "print a standalone script for one check", _fixture, _workers, _with)
    repro.add_argument("check", metavar="CHECK_ID")
    repro.add_argument("--whole", action="store_true", help="do not shrink the input")

    diff = command("diff", "compare two stored runs", _accept, _outputs)
    diff.add_argument("old", type=Path, metavar="OLD_RUN")
    diff.add_argument("new", type=Path, metavar="NEW_RUN")

    upgrade = command(
        "upgrade", "report what an upgrade changes", _select, _job, _fixture, _workers, _require, _accept, _outputs
    )
    side: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "REQUIREMENT"}
    upgrade.add_argument("--from", dest="old", default=[], help="default: the current environment", **side)
    upgrade.add_argument(
        "--to", dest="new", required=True, help="such as keras==3.16.0, or a requirements file", **side
    )

    bisect = command("bisect", "find the first release in which a check changed", _fixture, _workers)
    for name in ("PACKAGE", "GOOD", "BAD", "CHECK_ID"):
        bisect.add_argument(name.lower(), metavar=name)

    check = command(
        "check", "check your own loss against the one it replaces", _select, _workers, _require, _accept, _outputs
    )
    check.add_argument("function", metavar="FILE.py:FUNCTION|MODULE:FUNCTION")
    purpose = "a stock loss, such as torch.nn.functional.cross_entropy, or your own reference"
    check.add_argument("--like", required=True, metavar="NAME|FILE.py:REFERENCE", help=purpose)
    _reference(check)
    purpose = "a derivative that must be right: gradient, other-inputs, second or forward (repeatable)"
    check.add_argument("--derivative", action="append", default=[], metavar="KIND", help=purpose)
    check.add_argument("--ndim", type=_natural, metavar="N", help="only predictions with this many axes")
    check.add_argument(
        "--without", action="append", default=[], metavar="NAME", help="a keyword or family to leave out"
    )
    purpose = "the function is only for this value of a keyword, such as reduction=sum"
    check.add_argument("--pin", type=_pin, action="append", default=[], metavar="KEYWORD=VALUE", help=purpose)
    check.add_argument("--in-place", action="store_true", help="the function may overwrite its prediction")
    purpose = "the position or name of the loss, if the function returns several things"
    check.add_argument("--output", type=_value, metavar="PART", help=purpose)

    explain = command("explain", "explain why two frameworks disagree on a batch")
    purpose = ".npy, .npz, .safetensors, .pt or CSV; FILE:KEY picks an array; a file alone holds all arrays by name"
    explain.add_argument("predictions", metavar="PREDICTIONS", help=purpose)
    purpose = "the targets, then any further arrays in the loss's order"
    explain.add_argument("further", nargs="*", default=[], metavar="TARGETS", help=purpose)
    explain.add_argument("--ignore", type=int, metavar="LABEL", help="the label that marks padding, such as 0")
    purpose = "one of the loss's own, such as margin=0.3"
    explain.add_argument("--option", action="append", default=[], metavar="NAME=VALUE", help=purpose)
    explain.add_argument("--observed", action="append", default=[], metavar="LABEL=NUMBER", help="such as keras=3.41")
    explain.add_argument("--weight", metavar="FILE", help="class, sample or positive weights")
    explain.add_argument("--loss", metavar="NAME", help="any loss; default: guessed from the arrays")
    explain.add_argument(
        "--input", metavar="FORM", help="what the predictions are, such as logits, probs or log_probs; default: guessed"
    )
    explain.add_argument("--no-verify", action="store_true", help="do not run the installed frameworks")
    explain.add_argument("--python", metavar="PATH", help="the interpreter that has the frameworks")
    explain.add_argument("--json", type=Path, metavar="FILE")
    _translate(command("translate", "write a stock loss call for another framework, and verify it"))
    _differences(command("differences", "search the known differences of the installed frameworks"))
    return top


def _translate(command: ArgumentParser) -> None:
    command.add_argument("call", metavar="CALL", help="such as 'torch.nn.CrossEntropyLoss(weight=w)'; never evaluated")
    command.add_argument("--to", required=True, metavar="torch|keras|optax")
    command.add_argument("--soft-targets", action="store_true", help="torch's cross-entropy gets probabilities")
    purpose = "Keras's: tensorflow, jax or torch (default: KERAS_BACKEND, or the first that is installed)"
    command.add_argument("--backend", default="", metavar="NAME", help=purpose)
    command.add_argument("--no-verify", action="store_true", help="do not run the installed frameworks")
    command.add_argument("--python", metavar="PATH", help="the interpreter that has the frameworks")


def _differences(command: ArgumentParser) -> None:
    purpose = "words that an entry must have, or a stock loss's name; an entry's name shows it in full"
    command.add_argument("words", nargs="*", metavar="WORD", help=purpose)
    for name in ("impl", "loss", "dtype"):
        command.add_argument(f"--{name}", action="append", default=[], metavar="NAME", help=SELECT[name])
    command.add_argument("--all-releases", action="store_true", help="not only the installed ones")
    command.add_argument("--run", action="store_true", help="with an entry's name: show each framework's answer")
    command.add_argument("--python", metavar="PATH", help="the interpreter that has the frameworks")


def _select(command: ArgumentParser) -> None:
    group = command.add_argument_group("selection (each repeatable; default: all)")
    for name, values in SELECT.items():
        group.add_argument(f"--{name}", action="append", default=[], metavar="NAME", help=values)
    purpose = "a large input, such as 2048x131072 (default loss: cross_entropy; dtype: float32)"
    group.add_argument(
        "--size", dest="family", action="append", type="large-{}".format, metavar="ROWSxCOLUMNS", help=purpose
    )
    purpose = "default: for run, its baseline's or lean; otherwise quick"
    group.add_argument("--profile", default="quick", metavar="lean|quick|full", help=purpose)


def _reference(command: ArgumentParser) -> None:
    group = command.add_argument_group("against your own reference")
    purpose = "the arguments of one call: a tuple, a dict of keywords, or a function that returns either"
    group.add_argument("--example", metavar="FILE.py:NAME", help=purpose)
    purpose = "the function's: torch, jax, tensorflow, keras or numpy (default: found by trying)"
    group.add_argument("--framework", default="", metavar="NAME", help=purpose)
    group.add_argument("--like-framework", default="", metavar="NAME", help="the reference's")
    named: dict[str, Any] = {"type": _named, "action": "append", "default": []}
    group.add_argument("--role", metavar="ARGUMENT=ROLE", help="such as target=probabilities", **named)
    group.add_argument("--axes", metavar="ARGUMENT=AXES", help="such as 'hidden=rows 16*blocks'", **named)
    purpose = "check the gradients of just these arguments"
    group.add_argument("--gradients", nargs="*", metavar="ARGUMENT", help=purpose)


def _named(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} should be ARGUMENT=VALUE")
    return name, value


def _job(command: ArgumentParser) -> None:
    purpose = "check just the loss calls that `parity record` wrote to this file"
    command.add_argument("--for", dest="job", metavar="JOB.toml", help=purpose)


def _fixture(command: ArgumentParser) -> None:
    purpose = "your own `logits` and `labels` as one more family, named fixture-FILE; a label of -100 is padding"
    command.add_argument("--fixture", action="append", default=[], metavar="FILE.npz", help=purpose)


def _workers(command: ArgumentParser) -> None:
    command.add_argument("--python", metavar="PATH", help="the interpreter that has the frameworks (default: this one)")
    command.add_argument("--seed", type=_natural, default=0, help="of the generated inputs (default: 0)")
    command.add_argument(
        "--timeout", type=_seconds, default=300.0, metavar="SECONDS", help="for one check (default: 300)"
    )


def _with(command: ArgumentParser) -> None:
    purpose = "use this release, such as keras==3.15.1, from an environment of its own if need be"
    command.add_argument("--with", dest="releases", action="append", default=[], metavar="REQUIREMENT", help=purpose)


def _require(command: ArgumentParser) -> None:
    purpose = "exit 2 unless this implementation, or cuda, is there"
    command.add_argument("--require", action="append", default=[], metavar="NAME", help=purpose)


def _accept(command: ArgumentParser) -> None:
    purpose = "the least severity that blocks (default: medium)"
    command.add_argument("--fail-on", default="medium", metavar="high|medium|low", help=purpose)
    command.add_argument("--accept", type=Path, metavar="FILE", help="findings to let pass, each with a reason (TOML)")
    purpose = "add what blocks to this accept file, by its cause or by its present behaviour"
    command.add_argument("--write-accept", type=Path, metavar="FILE", help=purpose)
    command.add_argument("--reason", default="", metavar="TEXT", help="why, for --write-accept")


def _out(command: ArgumentParser) -> None:
    command.add_argument("--out", type=Path, metavar="RUN", help="write a run file")


def _outputs(command: ArgumentParser) -> None:
    group = command.add_argument_group("reports")
    group.add_argument("--verbose", action="store_true", help="print every finding in full")
    for name in OUTPUTS:
        group.add_argument(f"--{name}", type=Path, metavar="FILE")
