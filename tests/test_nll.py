"""Negative log-likelihood of log-probabilities x and a label y: -x[y].

torch: NLLLoss. Keras has none: its sparse loss takes x as logits, which gives the same value
and, once the gradient has gone back through the log-softmax that made x, the same gradient.
"""

import pytest
from agreement import PAIRS, REDUCTIONS

LOSS = "nll"


def test_matches_the_reference(suite, implementation, dtype, device):
    suite(implementation, dtype, device)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
@pytest.mark.parametrize("family", ["clusters", "random-probabilities", "digits-early", "digits-late"])
def test_frameworks_agree(agree, pair, family, device):
    for reduction in REDUCTIONS:
        agree(pair, device, LOSS, family, reduction=reduction, activation="log_softmax")
