"""Losses of embeddings and images: SigLIP, supervised contrastive, VICReg, Tversky and Chamfer."""

import torch
import torch.nn.functional as F
from subject import Subject, seeded, wide


class SigLip(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.log_scale = torch.nn.Parameter(torch.tensor(2.25))
        self.bias = torch.nn.Parameter(torch.tensor(-5.0))

    def forward(self, images, texts):
        logits = F.normalize(images, dim=-1) @ F.normalize(texts, dim=-1).T * self.log_scale.exp() + self.bias
        signs = 2 * torch.eye(len(images), dtype=logits.dtype) - 1
        return -F.logsigmoid(signs * logits).sum() / len(images)


class BlockedSigLip(SigLip):
    def unit(self, rows):
        return F.normalize(wide(rows), dim=-1)

    def scale(self):
        return wide(self.log_scale).exp()

    def positives(self, start, rows, columns):
        return torch.arange(start, start + rows)[:, None] == torch.arange(columns)

    def forward(self, images, texts):
        left, right, total = self.unit(images) * self.scale(), self.unit(texts), 0
        for start in range(0, len(left), 48):
            logits = left[start : start + 48] @ right.T + wide(self.bias)
            total = total + F.softplus(torch.where(self.positives(start, *logits.shape), -logits, logits)).sum()
        return (total / len(left)).to(images.dtype)


class LocalDiagonalSigLip(BlockedSigLip):
    """Forgets the block's offset, so every block after the first has the wrong positives."""

    def positives(self, start, rows, columns):
        return super().positives(0, rows, columns)


class CappedSigLip(BlockedSigLip):
    """Keeps CLIP's cap of 100 on the learned scale."""

    def scale(self):
        return super().scale().clamp(max=100)


class RootEpsilonSigLip(BlockedSigLip):
    """Puts the epsilon of normalizing under the root, which shrinks embeddings of norm 1e-6 or so."""

    def unit(self, rows):
        return wide(rows) * (wide(rows).square().sum(-1, keepdim=True) + 1e-12).rsqrt()


@seeded
def pairs():
    return torch.randn(8, 12, requires_grad=True), torch.randn(8, 12, requires_grad=True)


def supcon(features, labels, temperature=0.1):
    features = F.normalize(features.float(), dim=1)
    itself = torch.eye(len(labels), dtype=torch.bool)
    log_probs = (features @ features.T / temperature).masked_fill(itself, -torch.inf).log_softmax(1)
    positives = (labels[:, None] == labels) & ~itself
    anchors = positives.any(1)
    return -(log_probs.masked_fill(~positives, 0).sum(1)[anchors] / positives.sum(1)[anchors]).mean()


def anchor_losses(features, labels, temperature, normalizer=lambda logits: logits.logsumexp(1)):
    features = F.normalize(features.float(), dim=1)
    _, classes, sizes = labels.unique(return_inverse=True, return_counts=True)
    sums = features.new_zeros(len(sizes), features.size(1)).index_add(0, classes, features)
    anchors = (sizes[classes] > 1).nonzero()[:, 0]
    own, classes = features[anchors], classes[anchors]
    pull = (own * (sums[classes] - own)).sum(1) / (sizes[classes] - 1) / temperature
    return normalizer((own @ features.T / temperature).scatter(1, anchors[:, None], -torch.inf)) - pull


def supcon_by_class_sums(features, labels, temperature=0.1):
    return anchor_losses(features, labels, temperature).mean()


def counts_lone_anchors(features, labels, temperature=0.1):
    """Averages over all samples, even those with no positive."""
    return anchor_losses(features, labels, temperature).sum() / len(labels)


def labels_in_feature_dtype(features, labels, temperature=0.1):
    """Casts the labels to the features' dtype, and bfloat16 merges classes past 256."""
    return supcon_by_class_sums(features, labels.to(features.dtype), temperature)


def epsilon_after_shift(features, labels, temperature=0.1):
    """Shifts by the self-similarity and adds 1e-8 inside the log, which shows when all others are far away."""
    top = 1 / temperature
    return anchor_losses(features, labels, temperature, lambda x: ((x - top).exp().sum(1) + 1e-8).log() + top).mean()


@seeded
def views():
    return torch.randn(12, 6, requires_grad=True), torch.arange(4).repeat(3)


def vicreg(first, second):
    first, second = first.float(), second.float()
    variance = covariance = 0
    for view in (first, second):
        view = view - view.mean(0)
        variance = variance + F.relu(1 - (view.var(0) + 1e-4).sqrt()).mean() / 2
        matrix = view.T @ view / (len(view) - 1)
        covariance = covariance + (matrix - matrix.diag().diag()).square().sum() / view.size(1)
    invariance = F.mse_loss(first, second)
    return {"loss": 25 * invariance + 25 * variance + covariance, "variance": variance, "covariance": covariance}


def centred_band(view, start, stop):
    view = view - view.mean(0)
    return view[:, start:stop].T @ view


def banded_vicreg(first, second, band=centred_band, starts=lambda width: range(0, width, 64)):
    (rows, width), variance, covariance = first.shape, 0, 0
    for view in (first.float(), second.float()):
        for start in starts(width):
            block = band(view, start, start + 64) / (rows - 1)
            diagonal = block.diagonal(start)
            variance = variance + F.relu(1 - (diagonal + 1e-4).sqrt()).sum() / (2 * width)
            covariance = covariance + block.diagonal_scatter(torch.zeros_like(diagonal), start).square().sum() / width
    invariance = (first.float() - second.float()).square().mean()
    return {"loss": 25 * (invariance + variance) + covariance, "variance": variance, "covariance": covariance}


def raw_moments(first, second):
    """Takes the covariance as E[xy] - E[x]E[y], which cancels when the features share an offset."""
    return banded_vicreg(first, second, lambda x, a, b: x[:, a:b].T @ x - len(x) * x[:, a:b].mean(0).outer(x.mean(0)))


def drops_last_band(first, second):
    """Rounds the number of bands down, and so skips the features after the last full one."""
    return banded_vicreg(first, second, starts=lambda width: range(0, max(width // 64, 1) * 64, 64))


def detached_parts(first, second):
    """Detaches the two parts that it returns beside the loss."""
    return {key: part if key == "loss" else part.detach() for key, part in banded_vicreg(first, second).items()}


def tversky(logits, labels, alpha=0.3, beta=0.7, smooth=1.0):
    valid = (labels != 255)[:, None]
    truth = F.one_hot(labels.masked_fill(labels == 255, 0), logits.size(1)).permute(0, 3, 1, 2) * valid
    probs = logits.float().softmax(1) * valid
    hits, extra, missed = (x.sum((0, 2, 3)) for x in (probs * truth, probs * (1 - truth), (1 - probs) * truth))
    return (1 - (hits + smooth) / (hits + alpha * extra + beta * missed + smooth)).mean()


def class_losses(pixels, labels, alpha, beta, smooth):
    probs, labels = pixels[labels != 255].float().softmax(1), labels[labels != 255]
    own = probs.gather(1, labels[:, None])[:, 0]
    hits = probs.new_zeros(probs.size(1), dtype=torch.float64).index_add(0, labels, own.double())
    sizes = labels.bincount(minlength=len(hits))
    wrong = alpha * (probs.double().sum(0) - hits) + beta * (sizes - hits)
    return (wrong / (hits + wrong + smooth)).float(), sizes


def scattered_tversky(logits, labels, alpha=0.3, beta=0.7, smooth=1.0):
    return class_losses(logits.movedim(1, -1), labels, alpha, beta, smooth)[0].mean()


def skips_absent_classes(logits, labels, alpha=0.3, beta=0.7, smooth=1.0):
    """Gives no loss to a class that is in no label, as some libraries do."""
    losses, sizes = class_losses(logits.movedim(1, -1), labels, alpha, beta, smooth)
    return (losses * (sizes > 0)).mean()


def void_is_last_class(logits, labels, alpha=0.3, beta=0.7, smooth=1.0):
    """Clamps the labels before it tests for 255, so void pixels join the last class."""
    return scattered_tversky(logits, labels.clamp(max=logits.size(1) - 1), alpha, beta, smooth)


def height_as_stride(logits, labels, alpha=0.3, beta=0.7, smooth=1.0):
    """Steps between the labels' rows by the height, which is right only for square images."""
    _, height, width = labels.shape
    offsets = (torch.arange(height)[:, None] * height + torch.arange(width)) % (height * width)
    return scattered_tversky(logits, labels.flatten(1)[:, offsets], alpha, beta, smooth)


@seeded
def images():
    return torch.randn(2, 4, 6, 6, requires_grad=True), torch.randint(4, (2, 6, 6))


def chamfer(points, others):
    distances = (points.float()[:, :, None] - others.float()[:, None]).square().sum(-1)
    return distances.min(2).values.mean(1) + distances.min(1).values.mean(1)


def searched(block, others):
    return (block[:, :, None] - others[:, None]).square().sum(-1).argmin(2)


def gathered(others, index):
    return others.gather(1, index)


def nearest_chamfer(points, others, search=searched, gather=gathered):
    total = 0
    for source, target in ((points.float(), others.float()), (others.float(), points.float())):
        with torch.no_grad():
            index = torch.cat([search(block, target) for block in source.split(128, 1)], 1)
        total = total + (source - gather(target, index[..., None].expand_as(source))).square().sum(-1).mean(1)
    return total


def searches_by_matmul(points, others):
    """Ranks neighbours by |y|^2 - 2xy, which picks wrong ones in a cloud far from the origin."""
    return nearest_chamfer(points, others, lambda x, y: (y.square().sum(-1)[:, None] - 2 * x @ y.mT).argmin(2))


class RacingGather(torch.autograd.Function):
    @staticmethod
    def forward(ctx, others, index):
        ctx.index, ctx.shape = index, others.shape
        return others.gather(1, index)

    @staticmethod
    def backward(ctx, upstream):
        return upstream.new_zeros(ctx.shape).scatter(1, ctx.index, upstream), None


def stores_without_adding(points, others):
    """Stores a neighbour's gradient where it should add, which is wrong when two points share one."""
    return nearest_chamfer(points, others, gather=RacingGather.apply)


def pads_with_origin(points, others):
    """Pads the searched cloud with zeros to a multiple of 8, and lets them win the search."""

    def padded(cloud):
        return F.pad(cloud, (0, 0, 0, -cloud.size(1) % 8))

    return nearest_chamfer(points, others, lambda x, y: searched(x, padded(y)), lambda y, i: padded(y).gather(1, i))


@seeded
def clouds():
    points = torch.randn(2, 8, 3)
    return (points + 0.05 * torch.randn(2, 8, 3)).requires_grad_(), points.requires_grad_()


SUBJECTS = [
    Subject(
        name="siglip",
        reference=SigLip(),
        example=pairs,
        right=[BlockedSigLip()],
        faulty=[LocalDiagonalSigLip(), CappedSigLip(), RootEpsilonSigLip()],
    ),
    Subject(
        name="supcon",
        reference=supcon,
        example=views,
        right=[supcon_by_class_sums],
        faulty=[counts_lone_anchors, labels_in_feature_dtype, epsilon_after_shift],
    ),
    Subject(
        name="vicreg",
        reference=vicreg,
        example=pairs,
        right=[banded_vicreg],
        faulty=[raw_moments, drops_last_band, detached_parts],
    ),
    Subject(
        name="tversky",
        reference=tversky,
        example=images,
        right=[scattered_tversky],
        faulty=[skips_absent_classes, void_is_last_class, height_as_stride],
    ),
    Subject(
        name="chamfer",
        reference=chamfer,
        example=clouds,
        right=[nearest_chamfer],
        faulty=[searches_by_matmul, stores_without_adding, pads_with_origin],
    ),
]
