"""Mean squared error: (x - t)^2.

torch: MSELoss. Keras: MeanSquaredError, which averages over the last axis.
"""

import pytest
from agreement import PAIRS, REDUCTIONS

LOSS = "mse"


def test_matches_the_reference(suite, implementation, dtype, device):
    suite(implementation, dtype, device)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_frameworks_agree_on_a_column(agree, pair, device):
    for reduction in REDUCTIONS:
        agree(pair, device, LOSS, "regression", reduction=reduction)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
@pytest.mark.parametrize("family", ["ordinary", "digits-early"])
def test_frameworks_agree_on_the_mean_of_a_matrix(agree, pair, family, device):
    agree(pair, device, LOSS, family, reduction="mean")
