"""Binary cross-entropy of a probability p and a target t: -t log(p) - (1-t) log(1-p).

torch: BCELoss. Keras: BinaryCrossentropy, which clips p and averages over the last axis.
"""

import pytest
from agreement import PAIRS, REDUCTIONS

LOSS = "bce"


def test_matches_the_reference(suite, implementation, dtype, device):
    suite(implementation, dtype, device)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_frameworks_agree_on_a_column(agree, pair, device):
    for reduction in REDUCTIONS:
        agree(pair, device, LOSS, "threshold", reduction=reduction)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
@pytest.mark.parametrize("family", ["multi-label", "digits-early"])
def test_frameworks_agree_on_the_mean_of_a_matrix(agree, pair, family, device):
    agree(pair, device, LOSS, family, reduction="mean")
