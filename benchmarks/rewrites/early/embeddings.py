"""Losses on embeddings: InfoNCE with a learned temperature, and the batch-hard triplet loss."""

import math

import torch
import torch.nn.functional as F
from subject import Subject, seeded, wide


class InfoNce(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.log_scale = torch.nn.Parameter(torch.tensor(math.log(1 / 0.07)))

    def forward(self, images, texts):
        logits = self.log_scale.exp() * F.normalize(images, dim=-1) @ F.normalize(texts, dim=-1).T
        labels = torch.arange(len(logits), device=logits.device)
        return (F.cross_entropy(logits, labels) + F.cross_entropy(logits.T, labels)) / 2


@seeded
def info_nce_example():
    return torch.randn(6, 10, requires_grad=True), torch.randn(6, 10, requires_grad=True)


class InfoNceFromGaps(InfoNce):
    """Divides the products by the norms, and measures each cosine from that of the matching pair."""

    least_norm = 1e-12

    def scale(self):
        return wide(self.log_scale).exp()

    def forward(self, images, texts):
        left, right = wide(images), wide(texts)
        heights, widths = (side.norm(dim=-1).clamp(min=self.least_norm) for side in (left, right))
        cosines = left @ right.T / heights[:, None] / widths
        gaps = torch.cat([cosines, cosines.T]) - cosines.diagonal().repeat(2)[:, None]
        return (self.scale() * gaps).logsumexp(-1).mean().to(images.dtype)


class InfoNceZeroNorm(InfoNceFromGaps):
    """The norms have no floor, so an embedding of zeros gives NaN."""

    least_norm = 0.0


class InfoNceFrozenScale(InfoNceFromGaps):
    """The scale is passed on as a Python number, so the temperature never learns."""

    def scale(self):
        return super().scale().item()


def batch_hard_triplet(embeddings, labels, margin=0.3):
    distances = (embeddings[:, None] - embeddings[None]).norm(dim=-1)
    same = labels[:, None] == labels[None]
    hardest_positive = distances.masked_fill(~same, -math.inf).max(dim=1).values
    hardest_negative = distances.masked_fill(same, math.inf).min(dim=1).values
    return F.relu(hardest_positive - hardest_negative + margin).mean()


@seeded
def triplet_example():
    return torch.randn(8, 5, requires_grad=True), torch.tensor([0, 0, 1, 1, 2, 2, 3, 3])


def direct_distances(embeddings):
    return torch.cat([(block[:, None] - embeddings).norm(dim=-1) for block in embeddings.split(16)])


def mined(embeddings, labels, measure=direct_distances, needs_negative=True):
    """Picks the triplets without a graph, and then works out only their distances with one."""
    distances, same = measure(embeddings.detach()), labels[:, None] == labels
    positives = embeddings[torch.where(same, distances, -math.inf).argmax(1)]
    negatives = embeddings[torch.where(same, math.inf, distances).argmin(1)]
    losses = F.relu((embeddings - positives).norm(dim=-1) - (embeddings - negatives).norm(dim=-1) + 0.3)
    return (torch.where(same.all(1), 0, losses) if needs_negative else losses).mean()


def triplet_mined(embeddings, labels):
    return mined(embeddings, labels)


def triplet_without_negative(embeddings, labels):
    """In a batch of one class, the first row is taken for every anchor's negative."""
    return mined(embeddings, labels, needs_negative=False)


def triplet_expanded_square(embeddings, labels):
    """It mines by |a|^2 - 2ab + |b|^2, which cancels when the embeddings lie far from the origin."""

    def measure(points):
        squares = wide(points).square().sum(-1)
        return squares[:, None] - 2 * wide(points) @ wide(points).T + squares

    return mined(embeddings, labels, measure)


SUBJECTS = [
    Subject(
        name="info_nce",
        reference=InfoNce(),
        example=info_nce_example,
        right=[InfoNceFromGaps()],
        faulty=[InfoNceZeroNorm(), InfoNceFrozenScale()],
    ),
    Subject(
        name="batch_hard_triplet",
        reference=batch_hard_triplet,
        example=triplet_example,
        right=[triplet_mined],
        faulty=[triplet_without_negative, triplet_expanded_square],
    ),
]
