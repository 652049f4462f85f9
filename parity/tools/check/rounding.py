"""Whether wrong numbers are no further off than rounding the inputs would put them."""

from collections.abc import Iterable, Iterator

import numpy as np

from ...judging.judge import Judge
from ...judging.observation import Piece
from ...judging.subject import Subject
from ...ledger import CAUSES
from ...losses import LOSSES
from ...model.case import Case
from ...model.formats import FLOAT32, FORMATS, Array
from ...oracles.comparison import passes
from ...runs.record import Seen

NUDGES, MARGIN = 6, 2  # a few random roundings move the answer less than the worst one would
AT_THE_LOGITS_SIZE = CAUSES["normaliser-cancels"]  # one more logit, the normaliser, is rounded as the inputs are


@np.errstate(all="ignore")
def within_rounding(pieces: Iterable[Piece], seen: Seen, judge: Judge, case: Case) -> bool:
    """Training does not need float64's digits, so such a case is allowed float32's rounding."""
    coarse = Subject(case.but(dtype=FLOAT32.name) if case.format.u < FLOAT32.u else case)
    causes = coarse.applicable(judge.conventions) + coarse.applicable((AT_THE_LOGITS_SIZE,))
    right = coarse.expect(causes).whole()
    returned = max(FORMATS.get(each.dtype, case.format).u for each in seen.types.values())
    narrowing = returned if returned > coarse.case.format.u else 0
    allowed = {name: np.fmax(span.budget + narrowing * np.abs(span.exact), 0).ravel() for name, span in right.items()}
    if not (wrong := [piece for piece in pieces if not _fits(piece, allowed)]):
        return True
    budgets = dict(allowed)
    for nudged in _nudged(coarse.case):
        for name, span in Subject(nudged).expect(causes).whole().items():
            moved = np.nan_to_num(np.abs(span.exact - right[name].exact), posinf=0).ravel()
            allowed[name] = np.maximum(allowed[name], budgets[name] + MARGIN * moved)
    return all(_fits(piece, allowed) for piece in wrong)


def _fits(piece: Piece, allowed: dict[str, Array]) -> bool:
    span = piece.span
    return passes(
        piece.actual, span._replace(budget=np.maximum(span.budget, allowed[span.output][span.start : span.stop]))
    )


def _nudged(case: Case) -> Iterator[Case]:
    """With the prediction, and any other input of plain values, moved by one rounding within its domain."""
    form, random = LOSSES[case.loss].forms[case.options.form], np.random.default_rng(0)
    names = [
        name for name in form.continuous if name in form.differentiable or form.inputs[name].domain.kind == "values"
    ]
    for turn in range(NUDGES):
        arrays = {}
        for place, name in enumerate(filter(case.inputs.__contains__, names)):
            array, highest = case.inputs[name], 1 if form.inputs[name].domain.kind == "probs" else np.inf
            signs = random.choice([-1, 1], array.shape) if turn else (-1) ** place  # first apart from each other
            arrays[name] = np.minimum(array * (1 + case.format.u * signs), highest)
        yield case.but(**arrays)
