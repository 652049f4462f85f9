"""Conventions of optax's NT-Xent loss."""

import math
from functools import partial

import numpy as np

from ...losses.ntxent import ntxent
from ...losses.steps import norm
from ...model.case import Case
from ...model.formats import FLOAT32, Format
from ...oracles.effect import Effect, Raises
from ...oracles.estimate import Rules
from ..cause import OPTAX, UNREDUCED, Suspect, convention, example

SHORT_ROW, GROUPS = [[3e-5, 4e-5], [1, 0], [0, 1]], [0, 0, 1]


def _least_length(format: Format) -> float:
    """The root of the format's machine epsilon."""
    return math.sqrt(2 * format.u)


def _widened(case: Case) -> Format:
    return FLOAT32 if case.format.half else case.format


def _has_short_row(case: Case, format: Format) -> bool:
    return case.loss == "ntxent" and bool((norm(case.prediction) < 1.25 * _least_length(format)).any())


def _floored(rules: Rules, format: Format) -> Rules:
    return rules._replace(formula=partial(ntxent, eps=_least_length(format)))


CONVENTIONS = (
    convention(
        "ntxent-refuses-no-rows",
        "A batch with no rows raises, where any other batch without a pair gives NaN.",
        (OPTAX,),
        lambda case: case.loss == "ntxent" and not len(case.prediction),
        Effect(raises=Raises("ValueError", "zero-size array")),
        example("ntxent", np.zeros((0, 2)), [], **UNREDUCED),
        advice="Skip a batch in which no two rows have the same label.",
    ),
    convention(
        "ntxent-floors-squares",
        "A row's squared length is taken to be at least the machine epsilon of float32, or of float64 for float64 "
        "rows. So a float32 row shorter than 0.00035 has smaller similarities.",
        (OPTAX,),
        lambda case: _has_short_row(case, _widened(case)),
        Effect(rules=lambda case, rules: _floored(rules, _widened(case))),
        example("ntxent", SHORT_ROW, GROUPS, **UNREDUCED),
        versions=("optax>=0.2.4",),
        advice="Scale such embeddings up first, which changes no similarity.",
        suspect=Suspect("takes a row's squared length to be at least the machine epsilon"),
    ),
    convention(
        "ntxent-floors-squares-in-half",
        "In half precision, a row's squared length is taken to be at least that dtype's machine epsilon. "
        "So a bfloat16 row shorter than 0.088 has smaller similarities.",
        (OPTAX,),
        lambda case: case.format.half and _has_short_row(case, case.format),
        Effect(rules=lambda case, rules: _floored(rules, case.format)),
        example("ntxent", [[0.003, 0.004], [1, 0], [-1, 1]], GROUPS, "float16", temperature=0.5, **UNREDUCED),
        versions=("optax>=0.2.4,<0.2.9",),
        advice="Cast the embeddings to float32 first, as optax does from 0.2.9.",
        suspect=Suspect("takes a row's squared length to be at least half precision's machine epsilon"),
    ),
)
