"""An adapter's calls, as one side of a pair."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..runtime import runtime_of
from .pair import Pair
from .trees import framework_of


def pair_of(sources: Mapping[str, str], example: Mapping[str, Any], namespace: Mapping[str, Any]) -> Pair:
    """Both its sides are the one call, which has a source for each dtype of the first input.

    `example` has each input's numbers and dtype. The other side of the check lives in another worker, where the
    user's monkeypatches cannot reach the stock function.
    """
    programs = {}
    for dtype, source in sources.items():
        exec(source, scope := {"np": np, **namespace})
        programs[dtype] = scope["forward"]

    def forward(**inputs: Any) -> Any:
        first = inputs[next(iter(example))]
        return programs[runtime_of(framework_of(first)).dtype_of(first)](**inputs)

    return Pair(forward, forward, {name: np.array(*given) for name, given in example.items()}, {})
