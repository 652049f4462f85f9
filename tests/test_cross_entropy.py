"""Cross-entropy of logits x and a label y: log(sum(exp(x))) - x[y].

torch: CrossEntropyLoss. Keras: the sparse loss from logits, or the categorical one for soft targets.
"""

import pytest
from agreement import PAIRS, REDUCTIONS

LOSS = "cross_entropy"


def test_matches_the_reference(suite, implementation, dtype, device):
    suite(implementation, dtype, device)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
@pytest.mark.parametrize("family", ["clusters", "random-probabilities", "digits-early", "digits-late", "distilgpt2"])
def test_frameworks_agree(agree, pair, family, device):
    for reduction in REDUCTIONS:
        agree(pair, device, LOSS, family, reduction=reduction)
