"""How often `parity.explain` finds an explanation for a random number of five digits."""

import sys

import numpy as np

import parity


def rate(trials):
    """The numbers lie between half and twice the batch's loss, where explanations are thickest."""
    random, explained = np.random.default_rng(0), 0
    for trial in range(trials):
        scores, labels = 2 * random.normal(size=(9, 4)), random.integers(0, 4, 9)
        probabilities = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
        binary, real = 1.0 * (random.random((9, 4)) < 0.4), 3 * random.normal(size=(9, 4))
        arrays = ((scores, labels), (probabilities, labels), (scores, binary), (scores, real))[trial % 4]
        usual = parity.explain(*arrays, verify=False).frameworks[1].value
        number = f"{usual * random.uniform(0.5, 2):#.5g}"
        explained += parity.explain(*arrays, {"keras": number}, verify=False).explained
    return explained / trials


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    print(f"{rate(count):.1%} of {count} random numbers were explained")
