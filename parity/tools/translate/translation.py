"""A translation from start to end, and what is said about it."""

import os
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...adapters import ADAPTERS
from ...cases.draft import FAMILIES
from ...errors import ParityError, require_known
from ...execution.pool import Pool
from ...ledger.seen import PACKAGES
from ...losses import LOSSES
from ...model.versions import NEWEST, Versions
from ..differences.search import Query, search
from ..differences.wording import title
from .dialects import DIALECTS
from .formulas import FORMULAS
from .meaning import Meaning, meaning_of
from .parsing import Parsed, Untranslated, parse
from .verifying import DTYPE, ORDINARY, Difference, Verification, cases_of, verify
from .writer import Writer

BACKENDS = ("tensorflow", "jax", "torch")  # Keras's default first
WIDTH = 120
NAMED = 4  # entries of the ledger


@dataclass
class Translation:
    """`str` gives the code, with everything else as comments."""

    code: str  # imports, then statements of which the last assigns to `loss`
    notes: list[str]  # what the code takes
    verified: bool = False  # both sides were run, and agree on ordinary inputs
    obstacle: str = ""  # why they were not run
    differences: list[Difference] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)  # what the runs and the ledger say

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [self.code, _comments(self.notes), _comments(self.findings)]))


def _comments(paragraphs: list[str]) -> str:
    def wrapped(text: str) -> list[str]:
        indent = "#   " if text.startswith(("- ", "  ")) else "# "
        return textwrap.wrap(text, WIDTH, initial_indent="# ", subsequent_indent=indent, break_on_hyphens=False)

    return "\n".join(line for paragraph in paragraphs for line in wrapped(paragraph))


def translate(text: str, to: str, pool: Pool | None, backend: str = "", soft_targets: bool = False) -> Translation:
    """Without a pool, nothing is run."""
    require_known("target", [to], DIALECTS)
    require_known("Keras backend", filter(None, [backend]), BACKENDS)
    try:
        parsed = parse(text)
    except Untranslated as name:
        if str(name).startswith(to):
            raise ParityError(f"{name} is a loss of {to} already") from None
        raise ParityError(
            f"{to} has no stock equivalent of {name}. Write it in plain operations, "
            "and test that against the original with `parity check` (see docs/reference.md)"
        ) from None
    if parsed.name.startswith(to):
        raise ParityError(f"{parsed.name} is a loss of {to} already")
    meaning_of(parsed, BACKENDS[0], soft_targets)  # so that a bad argument starts no framework
    backend = backend or _backend(parsed, to, pool)
    meaning, target = meaning_of(parsed, backend, soft_targets), f"keras-{backend}" if to == "keras" else to
    cases, sides = cases_of(meaning), (meaning.adapter.name, target)
    obstacle = _obstacle(pool, sides) if pool else "that was not asked for"
    writer = Writer(meaning, to, pool.versions(target) if pool and not obstacle else NEWEST)
    code = writer.finished(FORMULAS[meaning.loss](writer))
    result = Translation(str(code), list(_notes(meaning, to)), obstacle=obstacle)
    if pool is None or obstacle:
        result.findings = [f"NOT VERIFIED. Nothing was run, because {obstacle}."]
        return result
    verification = verify(pool, meaning, cases, code, target)
    result.verified, result.differences = verification.holds, verification.differences
    result.findings = [*_findings(verification, meaning, [_release(pool, name) for name in sides])]
    result.findings += _from_ledger(pool, meaning, sides)
    return result


def _backend(parsed: Parsed, to: str, pool: Pool | None) -> str:
    """The one that Keras would take, or else the first that is installed."""
    if parsed.on_tensorflow and parsed.name.startswith("keras"):
        return "tensorflow"
    if os.environ.get("KERAS_BACKEND") in BACKENDS:
        return os.environ["KERAS_BACKEND"]
    if pool is None or not (to == "keras" or parsed.name.startswith("keras")):
        return BACKENDS[0]
    return next((each for each in BACKENDS if not pool.obstacle(f"keras-{each}")), BACKENDS[0])


def _obstacle(pool: Pool, sides: tuple[str, str]) -> str:
    for name in sides:
        pool.worker(name)  # they import side by side
    for name in sides:
        if reason := pool.obstacle(name):
            return f"for {name} {reason}"
    is_too_old = sides[1].startswith("keras") and pool.versions(sides[1]).meet("keras<3")
    return "the code is for Keras 3, and Keras 2 is installed" if is_too_old else ""


def _release(pool: Pool, implementation: str) -> str:
    versions, package, backend = (
        pool.versions(implementation),
        PACKAGES[implementation],
        ADAPTERS[implementation].backend,
    )
    return " on ".join(f"{name} {versions.release(name)}" for name in dict.fromkeys((package, backend)))


def _notes(meaning: Meaning, to: str) -> Iterator[str]:
    loss, x, y, weight = LOSSES[meaning.loss], *map(meaning.code, ("prediction", "target", "weight"))
    for symbol in meaning.symbols.values():
        if symbol.stands_for:
            kind = "" if symbol.tried is not None else f" as {'a JAX array' if to == 'optax' else f'a {to} tensor'}"
            yield f"Set `{symbol.name}` to what `{symbol.stands_for}` gives{kind}. That expression is not translated."
    if loss.over_classes:
        place = "its last axis" if meaning.axis == -1 else f"axis {meaning.axis}"
        held = "class numbers, without that axis" if meaning.labelled else "a distribution in the same shape"
        yield f"As in the original, `{x}` has its classes on {place}, and `{y}` holds {held}."
        if meaning.framework == "torch" and meaning.labelled and meaning.loss == "cross_entropy":
            yield "For targets that are probabilities, translate with --soft-targets."
    elif loss.has_frames:
        yield f"As in the original, `{x}` has its {'rows' if meaning.options.form == 'logits' else 'frames'} first."
        yield f"`{y}` has a padded row for each sequence, and any lengths are arrays."
    elif y and not meaning.labelled:
        yield f"`{x}` and `{y}` must have the same shape{', but for a last axis of 1' * meaning.fits_target}."
    if meaning.options.weights == "row":
        yield f"`{weight}` must have the shape of the unreduced loss, but for a last axis of 1."
    if meaning.loss == "binary_focal" and meaning.options.get("alpha") and meaning.values.get("balanced") is False:
        yield "Keras ignores `alpha` without `apply_class_balancing=True`, so the translation does too."
    if meaning.loss == "poisson" and meaning.options.get("eps") and meaning.options.form != "rates":
        yield "torch ignores `eps` unless `log_input=False`, so the translation does too."


def _findings(verification: Verification, meaning: Meaning, releases: list[str]) -> Iterator[str]:
    total, differences = len(verification.families), verification.differences
    ran = f"{releases[0]} against {releases[1]}: {verification.cases} cases in {DTYPE}, eagerly, on the CPU"
    tried = [f"{each.name} = {each.tried}" for each in meaning.symbols.values() if each.tried is not None]
    ran += f", with {' and '.join(tried)}" * bool(tried)
    if not verification.holds:
        yield f"NOT THE SAME, even on {ORDINARY} inputs. Ran {ran}. They differ on:"
    elif differences:
        agreeing = f"{total - len(differences)} of {total} families of inputs"
        yield f"Verified, {ran}. The value and gradient agree on {agreeing}. They still differ on:"
    else:
        yield f"Verified, {ran}. The value and gradient agree on all {total} families of inputs."
    groups: dict[object, list[Difference]] = defaultdict(list)
    for difference in differences:
        groups[difference.is_slight, difference.is_slight or difference.causes or difference.seen].append(difference)
    for first, *others in groups.values():
        yield f"- {', '.join(each.family for each in (first, *others))}" + " (slightly)" * first.is_slight
        yield f"  {_described(first.family)} {first.seen[0].upper()}{first.seen[1:].removesuffix('.')}."
        yield from (f"  {title(cause)}. {cause.summary}" for cause in first.causes)


def _described(family: str) -> str:
    fill = FAMILIES[family].fill
    return str(getattr(fill, "func", fill).__doc__ or "")


def _from_ledger(pool: Pool, meaning: Meaning, sides: tuple[str, str]) -> Iterator[str]:
    """What the cases could not show."""
    versions = Versions(pool.versions(sides[0]) | pool.versions(sides[1]))
    found = search(Query(implementations=sides, losses=(meaning.loss,)), versions)
    unrun = [
        entry.name
        for entry in found
        if entry.example.dtype != DTYPE or "eager" not in entry.modes or "cpu" not in entry.devices
    ]
    named = ", ".join(unrun[:NAMED]) + f" and {len(unrun) - NAMED} more" * (len(unrun) > NAMED)
    yield "Other dtypes, compiled code and GPUs were not run." + f" For those, the ledger has {named}." * bool(unrun)
    if found:
        yield f"All known differences: parity differences --impl {sides[0]} --impl {sides[1]} --loss {meaning.loss}"
