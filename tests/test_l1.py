"""Absolute error: |x - t|.

torch: L1Loss. Keras: MeanAbsoluteError, which averages over the last axis.
"""

import pytest
from agreement import PAIRS, REDUCTIONS

LOSS = "l1"


def test_matches_the_reference(suite, implementation, dtype, device):
    suite(implementation, dtype, device)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_frameworks_agree_on_a_column(agree, pair, device):
    for reduction in REDUCTIONS:
        agree(pair, device, LOSS, "regression", reduction=reduction)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_frameworks_agree_at_the_kink(agree, pair, device):
    agree(pair, device, LOSS, "kinks", reduction="mean")
