"""How often `parity.explain` names the right cause, and how often it is sure of a wrong one.

    python benchmarks/sureness.py [TRIALS [SEED]]

Each number comes from torch code, as a user would write it, and none from the catalogue's effects. Seven trials in
ten have a cause that the catalogue knows, two have one that it lacks, and one has a random number.
An answer is right if its first explanation has the loss and exactly the causes that the code has.
"""

import math
import sys
from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

import parity

DECIMALS = (2, 6)


class Truth(NamedTuple):
    number: torch.Tensor
    causes: str | None  # names with spaces between, or None if the catalogue lacks one
    loss: str = ""  # if not the batch's usual one


class Batch(NamedTuple):
    loss: str
    arrays: tuple
    truths: list
    keywords: dict = {}


def normal(random, *shape):
    return torch.tensor(random.normal(size=shape), dtype=torch.float32)


def scores(random, labels, classes):
    """From a model that is anywhere between untrained and fairly good."""
    noise = random.uniform(0.5, 2.5) * normal(random, *labels.shape, classes)
    return noise + random.uniform(0, 4) * F.one_hot(labels, classes)


def scalings(random, loss):
    steps = int(random.choice([4, 8]))
    return [
        Truth(loss / steps, f"accumulation-divided-again-{steps}"),
        Truth(loss + random.uniform(0.02, 0.5), None),  # weight decay
        Truth(loss * random.choice([0.25, 0.3, 0.7, 1.5, 2, 4, 5, 6]), None),  # a coefficient
    ]


def classification(random):
    rows, classes = int(random.choice([16, 24, 64])), int(random.choice([3, 5, 10, 100]))
    y = torch.tensor(random.integers(0, classes, rows))
    x, smoothing = scores(random, y, classes), float(random.choice([0.05, 0.1, 0.2]))
    loss, each = F.cross_entropy(x, y), F.cross_entropy(x, y, reduction="none")
    likelihoods = x.softmax(-1)[range(rows), y]
    truths = [
        Truth(loss, ""),
        Truth(F.cross_entropy(x, y, reduction="sum"), "sum-reduction"),
        Truth(F.cross_entropy(x, y, label_smoothing=smoothing), f"label-smoothing-{smoothing}"),
        Truth(F.cross_entropy(x.softmax(-1), y), "softmax-twice"),
        Truth(F.nll_loss(x, y), "nll-without-log"),
        Truth(-likelihoods.log2().mean(), "logarithm-base-2"),
        Truth(-likelihoods.log10().mean(), "logarithm-base-10"),
        Truth(-(F.one_hot(y, classes) * x.log_softmax(-1)).mean(), "mean-over-classes"),
        Truth(sum(map(F.cross_entropy, x.chunk(4), y.chunk(4), strict=True)), "accumulation-undivided-4"),
        Truth(F.cross_entropy(x, y, label_smoothing=0.3), None),
        Truth(F.cross_entropy(x / random.choice([0.7, 2]), y), None),  # a temperature
        Truth(((1 - likelihoods) ** 2 * each).mean(), None),  # a focal loss
        Truth(F.cross_entropy(x + 0.2 * normal(random, rows, classes), y), None),  # dropout
        Truth(each[:-3].mean(), None),  # the last rows are dropped
    ]
    return Batch("cross_entropy", (x, y), truths + scalings(random, loss))


def weighted(random):
    rows, classes = int(random.choice([12, 40])), int(random.choice([3, 5, 10]))
    y, w = torch.tensor(random.integers(0, classes, rows)), torch.tensor(random.uniform(0.3, 4, classes)).float()
    x = scores(random, y, classes)
    truths = [
        Truth(F.cross_entropy(x, y, w), "class-weights denominator-sum-of-weights"),
        Truth(F.cross_entropy(x, y, w, reduction="none").mean(), "class-weights"),
        Truth(F.cross_entropy(x, y, w, reduction="sum"), "class-weights sum-reduction"),
        Truth(F.cross_entropy(x, y), ""),
        Truth(F.cross_entropy(x, y, 1 / w), None),
        Truth(F.cross_entropy(x, y, w / w.sum(), reduction="none").mean(), None),
    ]
    return Batch("cross_entropy", (x, y), truths, {"weight": w})


def language(random):
    rows, length, classes = 8, int(random.choice([6, 16])), int(random.choice([20, 200]))
    tokens = torch.tensor(random.integers(1, classes, (rows, length)))
    x = scores(random, tokens.roll(-1, 1), classes)
    padding = int(random.choice([-100, 0]))
    y = tokens.masked_fill(torch.arange(length) >= torch.tensor(random.integers(3, length, (rows, 1))), padding)

    def entropy(x, y, **keywords):
        return F.cross_entropy(x.flatten(0, 1), y.flatten(), ignore_index=padding, **keywords)

    causal, micro = entropy(x[:, :-1], y[:, 1:]), list(map(entropy, x.split(2), y.split(2), strict=True))
    truths = [
        Truth(entropy(x, y), ""),
        Truth(causal, "label-shift"),
        Truth(causal.exp(), "label-shift perplexity"),
        Truth(causal / math.log(2), "label-shift logarithm-base-2"),
        Truth(entropy(x, y).exp(), "perplexity"),
        Truth(entropy(x[:, :-2], y[:, 2:]), "label-shift-twice"),
        Truth(entropy(x, y, reduction="none").mean(), "denominator-all-rows"),
        Truth(sum(micro) / 4, "mean-of-batch-means-2"),
        Truth(sum(micro), "mean-of-batch-means-2 accumulation-undivided-4"),
        Truth(causal + 1e-2 * x.logsumexp(-1).square().mean(), None),  # a z-loss
        Truth(torch.stack(micro).exp().mean(), None),  # a mean of perplexities
        Truth(entropy(x[:, 2:], y[:, 2:]), None),  # a prompt is masked
    ]
    return Batch("cross_entropy", (x, y), truths + scalings(random, causal)[1:], {"ignore": padding})


def binary(random):
    shape = int(random.choice([10, 32])), int(random.choice([3, 6]))
    t = torch.tensor(random.random(shape) < 0.4).float()
    x = 1.5 * normal(random, *shape) + random.uniform(0, 2) * (2 * t - 1)
    entropy = F.binary_cross_entropy_with_logits
    truths = [
        Truth(entropy(x, t), ""),
        Truth(entropy(t, x), "swapped-arguments"),
        Truth(entropy(x.sigmoid(), t), "sigmoid-twice"),
        Truth(-(t * x.sigmoid().log()).mean(), "positive-term-only"),
        Truth(entropy(x, t, reduction="none").sum(1).mean(), "denominator-batch-size"),
        Truth(entropy(x, 0.9 * t + 0.05), "label-smoothing-0.1"),
        Truth(entropy(x, t, pos_weight=torch.tensor(random.uniform(1.5, 4))), None),
        Truth(entropy(x, 1 - t), None),
    ]
    return Batch("bce_with_logits", (x, t), truths + scalings(random, entropy(x, t)))


def distillation(random):
    rows, classes = int(random.choice([12, 20])), int(random.choice([5, 10]))
    teacher = 2 * normal(random, rows, classes)
    x, t = teacher + random.uniform(1, 3) * normal(random, rows, classes), teacher.softmax(-1)
    logs = x.log_softmax(-1)
    loss, as_logits = F.kl_div(logs, t, reduction="batchmean"), random.random() < 0.5
    truths = [
        Truth(loss, ""),
        Truth(F.kl_div(logs, t, reduction="none").mean(), "kl-by-element"),
        Truth(F.kl_div(logs, t, reduction="sum"), "sum-reduction"),
        Truth(F.kl_div(t.log(), logs.exp(), reduction="batchmean"), "swapped-arguments"),
        Truth(F.cross_entropy(x, t), "", "categorical"),
        Truth(4 * F.kl_div((x / 2).log_softmax(-1), (teacher / 2).softmax(-1), reduction="batchmean"), None),
        Truth((loss + F.kl_div(t.log(), logs.exp(), reduction="batchmean")) / 2, None),
    ]
    return Batch("kl_divergence", (x if as_logits else logs, t), truths + scalings(random, loss))


def regression(random):
    shape = int(random.choice([12, 40])), int(random.choice([3, 5]))
    t = 3 * normal(random, *shape)
    x = t + random.uniform(0.7, 3) * normal(random, *shape)
    loss = F.mse_loss(x, t)
    truths = [
        Truth(loss, ""),
        Truth(loss.sqrt(), "root-of-the-mean"),
        Truth(loss / 2, "half-squared-error"),
        Truth(F.mse_loss(x, t, reduction="sum"), "sum-reduction"),
        Truth(F.l1_loss(x, t), "", "l1"),
        Truth(F.huber_loss(x, t), "", "huber"),
        Truth(F.huber_loss(x, t, delta=2), None),
        Truth((x - t).norm(dim=1).mean(), None),
        Truth(loss / t.var(), None),
    ]
    return Batch("mse", (x, t), truths + scalings(random, loss))


BATCHES = (classification, classification, weighted, language, language, binary, distillation, regression)


def drawn(random):
    """A batch, the kind of its trial, and its truth."""
    batch = BATCHES[random.integers(len(BATCHES))](random)
    kind = random.choice(["known", "lacking", "random"], p=[0.7, 0.2, 0.1])
    if kind == "random":
        return batch, kind, Truth(batch.truths[0].number * random.uniform(0.5, 2), None)
    truths = [truth for truth in batch.truths if (truth.causes is None) == (kind == "lacking")]
    return batch, kind, truths[random.integers(len(truths))]


def verdicts(batch, truth, account):
    """The names of the counts that this answer adds to."""
    right = [
        truth.causes is not None
        and (each.loss, set(each.causes)) == (truth.loss or batch.loss, set(truth.causes.split()))
        for each in account.explanations
    ]
    if not right:
        return ["unexplained"]
    first = f"{'right' if right[0] else 'wrong'} and {'sure' if account.sure else 'not sure'}"
    return [first, *["right one listed"] * any(right)]


def counted(trials, seed):
    """By the number of decimals, and by whether the catalogue knows the cause."""
    random = np.random.default_rng(seed)
    counts = {(decimals, known): Counter() for decimals in DECIMALS for known in (True, False)}
    for _ in range(trials):
        (batch, kind, truth), label = drawn(random), str(random.choice(["torch", "mine"]))
        for decimals in DECIMALS:
            observed = {label: f"{truth.number:.{decimals}f}"}
            account = parity.explain(*batch.arrays, observed, verify=False, **batch.keywords)
            counts[decimals, kind == "known"].update(["trials", *verdicts(batch, truth, account)])
    return counts


if __name__ == "__main__":
    trials, seed = (int(sys.argv[place]) if sys.argv[place:] else usual for place, usual in ((1, 500), (2, 3)))
    counts = counted(trials, seed)
    print(f"{'':<20}" + "".join(f"{f'{decimals} decimals':>22}" for decimals in DECIMALS))
    print(f"{'':<20}" + f"{'known':>11}{'other':>11}" * len(DECIMALS))
    answers = [f"{right} and {sure}" for right in ("right", "wrong") for sure in ("sure", "not sure")]
    for row in ("trials", *answers, "unexplained", "right one listed"):
        print(f"{row:<20}" + "".join(f"{count[row]:>11}" for count in counts.values()))
    for decimals in DECIMALS:
        wrong = sum(counts[decimals, known]["wrong and sure"] for known in (True, False))
        print(f"With {decimals} decimals, a wrong cause was stated as sure in {wrong / trials:.1%} of {trials} trials.")
