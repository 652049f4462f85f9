"""Runs a function over its trials."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from ....adapters.contexts import CONTEXTS
from ....errors import require_known
from ....worker.outputs import OTHER_INPUTS
from ....worker.paired.order import FUNCTION, OWN_RULE
from ....worker.storage import LAYOUTS
from . import derivatives, leaning, marks, options
from .examiner import Examiner, Verdict
from .faults import Fault, faults
from .growth import HARD, Growth
from .pairing import PADDING, Pairing
from .shrinking import shrunk
from .trials import OPTIONS, SIZES, STRIDES, USUAL, Maker, Trial

DRAWS = {"quick": 8, "full": 64}
FUNCTION_SLOWER = 20  # times the reference's allowance, since a kernel may be interpreted or compile each size
_BY_TOPIC = {marks.PADDING: PADDING, SIZES: "sizes"}


@dataclass
class Checked:
    pairing: Pairing
    examiner: Examiner
    verdicts: list[Verdict] = field(default_factory=list)
    planned: Counter[str] = field(default_factory=Counter)  # trials, by family
    faults: list[Fault] = field(default_factory=list)
    offered: set[str] = field(default_factory=set)  # the names by which trials can be chosen or left out
    spoilt: set[tuple[str, str, str]] = field(default_factory=set)  # trials whose value or usual gradients are wrong
    further: list[Checked] = field(default_factory=list)  # for each other kind of derivative
    lacking: list[str] = field(default_factory=list)  # derivatives that could not be compared, with the reason
    suspect: list[Verdict] = field(default_factory=list)  # wrong derivatives that the function never promised

    @classmethod
    def of(cls, pairing: Pairing, whole: bool) -> Checked:
        asked = pairing.asked
        return cls(pairing, Examiner(pairing.oracle, pairing.loaded.function, asked.mode, asked.in_place, whole))

    def judge(self, trials: Iterable[Trial]) -> list[Verdict]:
        wanted = list(filter(self._is_wanted, trials))
        self.planned.update(trial.family for trial in wanted)
        verdicts = [_light(each) for each in self.examiner.verdicts(wanted)]
        self.verdicts += verdicts
        return verdicts

    def _is_wanted(self, trial: Trial) -> bool:
        asked = self.pairing.asked
        if self.pairing.derivative and (_key(trial) in self.spoilt or 0 in trial.upstream):
            return False
        names = {trial.family, trial.family.partition("-")[0]}
        if trial.family != "example":
            names |= {name for topic, name in _BY_TOPIC.items() if topic in trial.topics}
        self.offered |= names
        return not names & set(asked.without) and (not asked.families or bool(names & set(asked.families)))


def _key(trial: Trial) -> tuple[str, str, str]:
    return trial.family, trial.variant, trial.dtype


def _light(verdict: Verdict) -> Verdict:
    """Of a right answer, no arrays need be kept."""
    if verdict.standing != "right":
        return verdict
    reading = verdict.reading._replace(spans=(), outcome=verdict.reading.outcome._replace(outputs={}))
    return replace(verdict, trial=replace(verdict.trial, inputs={}), reading=reading)


def check(pairing: Pairing, whole: bool) -> Checked:
    """Unless `whole`, it skips what could only repeat a fault that must block."""
    asked = pairing.asked
    checked = Checked.of(pairing, whole)
    if not _on_every_family(checked):
        return _diagnosed(checked)
    checked.offered.add(leaning.FAMILY)
    if leaning.FAMILY not in asked.without and leaning.FAMILY in (asked.families or [leaning.FAMILY]):
        checked.verdicts += _leanings(checked)
    require_known("family", asked.families, sorted(checked.offered))
    others = (*_BY_TOPIC.values(), OPTIONS, STRIDES, *LAYOUTS, *CONTEXTS)
    require_known("thing to leave out:", asked.without, sorted({*checked.offered, *others}))
    _diagnosed(checked)
    # A fault that spoils every call would spoil every derivative too.
    if not checked.examiner.abandoned and (whole or all(fault.topics for fault in checked.faults)):
        further = list(derivatives.pairings(pairing, checked.lacking))
        derivatives.require_offered(asked.derivatives, further, checked.lacking)
        checked.further = _every_kind(checked, further)
    return checked


def check_further(pairing: Pairing) -> Checked:
    """For a function whose value and gradient another check has judged. Here they only show which trials to skip."""
    checked = Checked.of(pairing, whole=True)
    if pairing.asked.derivatives:
        _on_every_family(checked)
    else:
        checked.judge(_a_few(pairing.makers[0]))
    checked.further = _every_kind(checked, derivatives.pairings(pairing, checked.lacking))
    return checked


def _on_every_family(checked: Checked) -> bool:
    """Whether it went on to the end, which it need not if the function raises on the example."""
    pairing, asked, told = checked.pairing, checked.pairing.asked, checked.pairing.loaded.told
    for maker in pairing.makers:
        first = checked.judge(maker.example())
        if checked.examiner.can_stop and first and all(each.reading.kind == "raises" for each in first):
            return False
        checked.judge(maker.at_usual_sizes(DRAWS[asked.profile]))
    for setting in options.settings(told.options, told.words, asked.pinned):
        checked.judge(pairing.makers[0].with_setting(setting))
    names_sizes = any(name.startswith("size") for name in asked.families or ["sizes"])
    if not (pairing.derivative or asked.call) or (
        names_sizes and "sizes" not in asked.without
    ):  # even unwanted ones take time to draw
        _at_other_sizes(checked)
    return True


def _every_kind(first: Checked, pairings: Iterable[Pairing]) -> list[Checked]:
    parts = {each.derivative: _further(first, each) for each in pairings}
    others = parts.get(OTHER_INPUTS)
    if others and first.pairing.asked.derivatives:
        # A rule can be right along the usual tangents, and wrong along a target's.
        for kind in [kind for kind, part in parts.items() if part is not others and not part.faults]:
            if pairing := derivatives.along_other_inputs(others.pairing, kind):
                checked = _after(others, pairing)
                checked.judge(_a_few(pairing.makers[0]))
                if _diagnosed(checked).faults:
                    parts[kind] = checked
    return list(parts.values())


def _further(first: Checked, pairing: Pairing) -> Checked:
    checked = _after(first, pairing)
    if pairing.asked.derivatives:
        _on_every_family(checked)
    else:
        _on_a_few(checked)
    return _diagnosed(checked)


def _after(first: Checked, pairing: Pairing) -> Checked:
    """For one more kind of derivative, on trials that the function has got right so far."""
    checked = Checked.of(pairing, first.examiner.whole)
    wrong = (each for each in first.verdicts if each.standing == "wrong" and each.way == USUAL)
    checked.spoilt = first.spoilt | {_key(each.trial) for each in wrong if each.reading.kind != "modifies"}
    writes = any(each.reading.kind == "modifies" for each in first.verdicts)
    checked.examiner.minds_writes = first.examiner.minds_writes and not writes
    return checked


def _on_a_few(checked: Checked) -> None:
    """Nobody asked for this derivative, so it fails only where the function offers it, and is wrong.

    Frameworks make second and forward derivatives of any code, and silently drop the terms that it hides from them.
    So a function offers those only by a rule of its own.
    """
    kind = checked.pairing.derivative
    checked.examiner.function.patience = 1
    verdicts = checked.judge(_a_few(checked.pairing.makers[0]))
    wrong = [each for each in verdicts if each.standing == "wrong"]
    if raised := next((each.reading.outcome for each in wrong if each.reading.kind == "raises"), None):
        checked.lacking.append(f"{derivatives.WORDS[kind]} (the function {derivatives.refusal(raised)})")
        checked.verdicts = []
    elif wrong and kind != OTHER_INPUTS and not any(each.reading.outcome.facts[OWN_RULE] for each in wrong):
        checked.suspect, checked.verdicts = wrong, []


def _a_few(maker: Maker) -> list[Trial]:
    return [*maker.ordinary(range(2)), *[maker.padded()] * bool(marks.paddable(maker.signature))]


def _at_other_sizes(checked: Checked) -> None:
    pairing = checked.pairing
    growth = Growth(pairing.signature, pairing.loaded.told.numbers[FUNCTION], pairing.asked.profile, pairing.compiles)
    usual, *others = pairing.makers
    for steps in growth.waves():
        if checked.examiner.can_stop:
            steps = [step for step in steps if max(step.sizes.values()) <= HARD[-1]]
        trials = [trial for step in steps for trial in usual.at(step.sizes, step.name, step.hard)]
        for maker in others:
            chosen = (step for step in steps if step.every_dtype and (step.hard or not pairing.compiles))
            trials += [trial for step in chosen for trial in maker.at(step.sizes, step.name, hard=False)]
        verdicts = checked.judge(_in_context_too(usual, trial) for trial in trials)
        for step in steps:
            if found := [each for each in verdicts if each.trial.sizes == step.sizes]:
                slowest = (max(each.seconds, each.reading.outcome.seconds / FUNCTION_SLOWER) for each in found)
                growth.spent(step, min(slowest))


def _in_context_too(maker: Maker, trial: Trial) -> Trial:
    """A path without gradients has its own chunks and tails."""
    ways = [way for way in maker.ways if way.context == "no-gradient" and trial.variant == "padded-uneven"]
    ways += [way for way in maker.ways if way.memory == "padded" and trial.variant == "rising"]
    return replace(trial, ways=(USUAL, *ways))


def _leanings(checked: Checked) -> Iterator[Verdict]:
    for maker in checked.pairing.makers:
        if checked.pairing.oracle.precisions[maker.dtype].format.half:
            yield from leaning.leaning(checked.examiner, maker)


def _diagnosed(checked: Checked) -> Checked:
    pairing = checked.pairing
    wrong = [each for each in checked.verdicts if each.standing == "wrong"]
    shrink = partial(shrunk, checked.examiner, compiles=pairing.compiles)
    checked.faults = faults(wrong, pairing.signature, pairing.makers[0].dtype, shrink)
    return checked
