"""KL divergence: the sum over a row of t log(t / p).

torch: KLDivLoss, of log p. Keras: KLDivergence, of p, which clips p and t.
"""

import pytest
from agreement import PAIRS

LOSS = "kl_divergence"


def test_matches_the_reference(suite, implementation, dtype, device):
    suite(implementation, dtype, device)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
@pytest.mark.parametrize("family", ["ordinary", "matching"])
def test_frameworks_agree_on_the_sum(agree, pair, family, device):
    """torch's gradient is with respect to log p, so only the values compare."""
    agree(pair, device, LOSS, family, gradient="torch" not in pair, form="probs", target="soft", reduction="sum")
