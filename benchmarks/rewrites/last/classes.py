"""Losses over classes: ArcFace, the asymmetric multi-label loss and a soft-capped poly loss."""

import math

import torch
import torch.nn.functional as F
from subject import Subject, seeded, wide


class ArcFace(torch.nn.Module):
    def __init__(self, scale=30.0, margin=0.5):
        super().__init__()
        self.scale, self.margin = scale, margin
        self.weight = torch.nn.Parameter(torch.randn(11, 16, generator=torch.Generator().manual_seed(1)))

    def forward(self, embeddings, labels):
        cosine = F.linear(F.normalize(embeddings.float()), F.normalize(self.weight.float()))
        theta = cosine.clamp(-1 + 1e-6, 1 - 1e-6).acos()
        fallback = cosine - self.margin * math.sin(self.margin)
        target = torch.where(theta + self.margin < math.pi, (theta + self.margin).cos(), fallback)
        logits = torch.where(F.one_hot(labels, cosine.size(1)).bool(), target, cosine)
        return F.cross_entropy(self.scale * logits, labels)


class ArcFaceByAngleSum(ArcFace):
    def unit(self, rows):
        return F.normalize(rows.float())

    def with_margin(self, cosine):
        fallback = cosine - self.margin * math.sin(self.margin)
        return torch.where(cosine > -math.cos(self.margin), self.rotated(cosine), fallback)

    def rotated(self, cosine):
        cosine = cosine.clamp(-1 + 1e-6, 1 - 1e-6)
        return cosine * math.cos(self.margin) - ((1 - cosine) * (1 + cosine)).sqrt() * math.sin(self.margin)

    def centres(self, labels):
        return self.unit(self.weight)

    def forward(self, embeddings, labels):
        cosine = self.unit(embeddings) @ self.centres(labels).T
        logits = cosine.scatter(1, labels[:, None], self.with_margin(cosine.gather(1, labels[:, None])))
        return F.cross_entropy(self.scale * logits, labels)


class NoFallback(ArcFaceByAngleSum):
    """The margin is added to the angle even where the sum passes pi."""

    def with_margin(self, cosine):
        return self.rotated(cosine)


class EpsilonUnderRoot(ArcFaceByAngleSum):
    """The norm is borrowed from an RMSNorm kernel, with 1e-6 under the root."""

    def unit(self, rows):
        return rows.float() * (rows.float().square().sum(1, keepdim=True) + 1e-6).rsqrt()


class RepeatedLabelsRace(ArcFaceByAngleSum):
    """The target's gradient is stored into its centre, not added, so only a label's first row counts."""

    def forward(self, embeddings, labels):
        rows, centres = self.unit(embeddings), self.centres(labels)
        repeated = (labels[:, None] == labels).tril(-1).any(1, keepdim=True)
        own = torch.where(repeated, centres[labels].detach(), centres[labels])
        target = self.with_margin((rows * own).sum(1, keepdim=True))
        return F.cross_entropy(self.scale * (rows @ centres.T).scatter(1, labels[:, None], target), labels)


@seeded
def arcface_example():
    return torch.randn(6, 16, requires_grad=True), torch.randperm(11)[:6]


def asymmetric(logits, targets, gamma_neg=4.0, gamma_pos=0.0, clip=0.05, eps=1e-8):
    positive = logits.sigmoid()
    negative = (1 - positive + clip).clamp(max=1)
    hits = targets * positive.clamp(min=eps).log() * (1 - positive) ** gamma_pos
    misses = (1 - targets) * negative.clamp(min=eps).log() * (1 - negative) ** gamma_neg
    return -(hits + misses).sum() / logits.size(0)


def asymmetric_terms(logits, targets, gamma_neg, gamma_pos, clip, eps):
    logits, targets, floor = wide(logits), wide(targets), math.log(eps) if eps else -math.inf
    rest, shifted = (-logits).sigmoid(), (logits.sigmoid() - clip).relu()
    hits = F.logsigmoid(logits).clamp(min=floor) * rest**gamma_pos
    misses = (rest + clip).clamp(eps, 1).log() * shifted**gamma_neg
    return -(targets * hits + (1 - targets) * misses)


def asymmetric_blocked(logits, targets, gamma_neg=4.0, gamma_pos=0.0, clip=0.05, eps=1e-8):
    blocks = zip(logits.split(64, 1), targets.split(64, 1), strict=True)
    total = sum(asymmetric_terms(*block, gamma_neg, gamma_pos, clip, eps).sum() for block in blocks)
    return (total / len(logits)).to(logits.dtype)


def soft_targets_rounded(logits, targets, gamma_neg=4.0, gamma_pos=0.0, clip=0.05, eps=1e-8):
    """The kernel branches on the target, so mixed or smoothed labels become hard ones."""
    return asymmetric_blocked(logits, (targets > 0.5).to(targets.dtype), gamma_neg, gamma_pos, clip, eps)


def tail_lanes_counted(logits, targets, gamma_neg=4.0, gamma_pos=0.0, clip=0.05, eps=1e-8):
    """Lanes past the last class load zeros, and count as negatives."""
    tail = (0, -logits.size(1) % 8)
    return asymmetric_blocked(F.pad(logits, tail), F.pad(targets, tail), gamma_neg, gamma_pos, clip, eps)


def narrow_accumulator(logits, targets, gamma_neg=4.0, gamma_pos=0.0, clip=0.05, eps=1e-8):
    """Each row is added to a total that has the dtype of the logits."""
    rows = asymmetric_terms(logits, targets, gamma_neg, gamma_pos, clip, eps).sum(1)
    return sum(rows.to(logits.dtype).unbind()) / len(logits)


@seeded
def asymmetric_example():
    return torch.randn(5, 16, requires_grad=True), (torch.rand(5, 16) < 0.3).float()


def capped_poly(logits, labels, weight, softcap=30.0, epsilon=1.0, reduction="mean"):
    logits = softcap * torch.tanh(logits.float() / softcap)
    entropy = F.cross_entropy(logits, labels, reduction="none")
    weights = weight.float()[labels.clamp(min=0)] * (labels != -100)
    losses = weights * (entropy + epsilon * (1 - torch.exp(-entropy)))
    if reduction == "none":
        return losses
    return losses.sum() / weights.sum() if reduction == "mean" else losses.sum()


class CappedEntropy(torch.autograd.Function):
    """Recomputes the probabilities in the backward pass."""

    @staticmethod
    def forward(ctx, logits, labels, softcap, tanh):
        ctx.save_for_backward(logits, labels)
        ctx.softcap, ctx.tanh = softcap, tanh
        return -(softcap * tanh(logits.float() / softcap)).log_softmax(1).gather(1, labels[:, None])[:, 0]

    @staticmethod
    def backward(ctx, upstream):
        logits, labels = ctx.saved_tensors
        squashed = ctx.tanh(logits.float() / ctx.softcap)
        slope = (ctx.softcap * squashed).softmax(1) - F.one_hot(labels, logits.size(1))
        return (upstream[:, None] * slope * (1 - squashed.square())).to(logits.dtype), None, None, None


def poly_terms(logits, labels, weight, softcap, epsilon, tanh=torch.tanh):
    entropy = CappedEntropy.apply(logits, labels.clamp(min=0), softcap, tanh)
    weights = torch.where(labels == -100, 0, weight.float()[labels.clamp(min=0)])
    return weights * (entropy - epsilon * (-entropy).expm1()), weights


def reduced(losses, weights, reduction):
    return losses if reduction == "none" else losses.sum() / (weights.sum() if reduction == "mean" else 1)


def poly_recomputed(logits, labels, weight, softcap=30.0, epsilon=1.0, reduction="mean"):
    return reduced(*poly_terms(logits, labels, weight, softcap, epsilon), reduction)


def mean_over_count(logits, labels, weight, softcap=30.0, epsilon=1.0, reduction="mean"):
    """The mean divides by the number of labels, and not by their weights."""
    return reduced(poly_terms(logits, labels, weight, softcap, epsilon)[0], labels != -100, reduction)


def tanh_overflows(logits, labels, weight, softcap=30.0, epsilon=1.0, reduction="mean"):
    """tanh is a quotient of exponentials, which is NaN for a large logit."""
    terms = poly_terms(logits, labels, weight, softcap, epsilon, lambda x: (2 * x).expm1() / ((2 * x).exp() + 1))
    return reduced(*terms, reduction)


def sum_is_mean(logits, labels, weight, softcap=30.0, epsilon=1.0, reduction="mean"):
    """Every reduction but "none" is normalised."""
    return poly_recomputed(logits, labels, weight, softcap, epsilon, "none" if reduction == "none" else "mean")


@seeded
def poly_example():
    return torch.randn(6, 13, requires_grad=True), torch.tensor([3, 12, -100, 0, 7, 3]), torch.ones(13)


SUBJECTS = [
    Subject(
        name="arcface",
        reference=ArcFace(),
        example=arcface_example,
        right=[ArcFaceByAngleSum()],
        faulty=[NoFallback(), EpsilonUnderRoot(), RepeatedLabelsRace()],
    ),
    Subject(
        name="asymmetric",
        reference=asymmetric,
        example=asymmetric_example,
        right=[asymmetric_blocked],
        faulty=[soft_targets_rounded, tail_lanes_counted, narrow_accumulator],
    ),
    Subject(
        name="capped_poly",
        reference=capped_poly,
        example=poly_example,
        right=[poly_recomputed],
        faulty=[mean_over_count, tanh_overflows, sum_is_mean],
    ),
]
