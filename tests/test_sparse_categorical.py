"""Cross-entropy with labels, from logits or from probabilities p: -log(p[y]).

Keras: SparseCategoricalCrossentropy. torch: CrossEntropyLoss, or NLLLoss of log(p).
"""

import pytest
from agreement import PAIRS, REDUCTIONS

LOSS = "sparse_categorical"


def test_matches_the_reference(suite, implementation, dtype, device):
    suite(implementation, dtype, device)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
@pytest.mark.parametrize("family", ["clusters", "random-probabilities", "digits-early", "digits-late"])
def test_frameworks_agree(agree, pair, family, device):
    for reduction in REDUCTIONS:
        agree(pair, device, LOSS, family, reduction=reduction)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_frameworks_agree_on_the_value_from_probabilities(agree, pair, device):
    """Their gradients differ by design: Keras renormalises, and torch is given logarithms."""
    for reduction in REDUCTIONS:
        agree(pair, device, LOSS, "random-probabilities", reduction=reduction, form="probs", gradient=False)
