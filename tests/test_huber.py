"""Huber's loss: half the squared error up to delta, and linear beyond.

torch: HuberLoss. Keras: Huber, which averages over the last axis.
"""

import pytest
from agreement import PAIRS, REDUCTIONS

LOSS = "huber"


def test_matches_the_reference(suite, implementation, dtype, device):
    suite(implementation, dtype, device)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_frameworks_agree_on_a_column(agree, pair, device):
    for reduction in REDUCTIONS:
        agree(pair, device, LOSS, "regression", reduction=reduction)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
@pytest.mark.parametrize("delta", [None, 0.1, 2.5])
def test_frameworks_agree_either_side_of_delta(agree, pair, delta, device):
    agree(pair, device, LOSS, "kinks", reduction="mean", constant=delta)
