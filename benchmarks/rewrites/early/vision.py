"""Losses of segmentation and detection: soft Dice, focal and GIoU."""

from functools import partial

import torch
import torch.nn.functional as F
from subject import Subject, seeded, wide


def dice(logits, labels, smooth=1.0):
    probabilities = logits.softmax(dim=1)
    targets = F.one_hot(labels, logits.shape[1]).permute(0, 3, 1, 2).to(logits.dtype)
    overlap = (probabilities * targets).sum((0, 2, 3))
    size = (probabilities + targets).sum((0, 2, 3))
    return 1 - ((2 * overlap + smooth) / (size + smooth)).mean()


@seeded
def dice_example():
    return torch.randn(2, 3, 5, 6, requires_grad=True), torch.randint(3, (2, 5, 6))


def class_losses(logits, labels):
    """Counts each class's misses and false alarms, without one-hot targets."""
    losses = []
    for label, plane in enumerate(wide(logits).softmax(1).unbind(1)):
        inside = labels == label
        losses.append(torch.where(inside, 1 - plane, plane).sum() / (plane.sum() + inside.sum() + 1))
    return torch.stack(losses)


def dice_by_class(logits, labels):
    return class_losses(logits, labels).mean().to(logits.dtype)


def dice_skips_absent_classes(logits, labels):
    """It averages only over the classes that occur in the labels."""
    return class_losses(logits, labels)[labels.unique()].mean().to(logits.dtype)


def dice_assumes_contiguous(logits, labels):
    """It reads the logits' memory in row-major order, which is wrong for channels-last tensors."""
    _, classes, height, width = logits.shape
    return dice_by_class(logits.as_strided(logits.shape, (classes * height * width, height * width, width, 1)), labels)


def focal(logits, targets, alpha=0.25, gamma=2.0, reduction="mean"):
    p = torch.sigmoid(logits)
    p_right = targets * p + (1 - targets) * (1 - p)
    balance = targets * alpha + (1 - targets) * (1 - alpha)
    losses = balance * (1 - p_right) ** gamma * F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return losses.mean() if reduction == "mean" else losses


@seeded
def focal_example():
    return torch.randn(7, 4, requires_grad=True), (torch.rand(7, 4) < 0.3).float()


class FusedFocal(torch.autograd.Function):
    """The focal loss with alpha = 0.25 and gamma = 2, unreduced."""

    @staticmethod
    def forward(ctx, logits, targets, log_sigmoid):
        x, t = wide(logits), wide(targets)
        yes, no, balance = x.sigmoid(), (-x).sigmoid(), 0.75 - 0.5 * t
        entropy, miss = -t * log_sigmoid(x) - (1 - t) * log_sigmoid(-x), t * no + (1 - t) * yes
        of_entropy, of_miss = (1 - t) * yes - t * no, (1 - 2 * t) * yes * no
        ctx.save_for_backward(balance * miss * (2 * of_miss * entropy + miss * of_entropy))
        return (balance * miss.square() * entropy).to(logits.dtype)

    @staticmethod
    def backward(ctx, upstream):
        return ctx.saved_tensors[0] * upstream, None, None


class ScalarUpstreamFocal(FusedFocal):
    @staticmethod
    def backward(ctx, upstream):
        return FusedFocal.backward(ctx, upstream.flatten()[0])


def focal_fused(logits, targets):
    return FusedFocal.apply(logits, targets, F.logsigmoid)


def focal_clamps_probability(logits, targets):
    """It clamps the probability at 1e-7, which caps the loss of a confident mistake."""
    return FusedFocal.apply(logits, targets, lambda x: x.sigmoid().clamp(min=1e-7).log())


def focal_scalar_upstream(logits, targets):
    """The backward pass reads one element of the upstream gradient, as if the loss were reduced."""
    return ScalarUpstreamFocal.apply(logits, targets, F.logsigmoid)


def giou(boxes, targets, eps=1e-7):
    x1, y1, x2, y2 = boxes.unbind(-1)
    u1, v1, u2, v2 = targets.unbind(-1)
    width = (torch.min(x2, u2) - torch.max(x1, u1)).clamp(min=0)
    height = (torch.min(y2, v2) - torch.max(y1, v1)).clamp(min=0)
    union = (x2 - x1) * (y2 - y1) + (u2 - u1) * (v2 - v1) - width * height
    hull = (torch.max(x2, u2) - torch.min(x1, u1)) * (torch.max(y2, v2) - torch.min(y1, v1))
    return (1 - width * height / (union + eps) + (hull - union) / (hull + eps)).mean()


@seeded
def giou_example():
    corners = 4 * torch.rand(6, 2)
    targets = torch.cat([corners, corners + 2 + torch.rand(6, 2)], dim=-1)
    return (targets + 0.3 * torch.randn(6, 4)).requires_grad_(), targets


def overlap_area(sides):
    return sides.clamp(min=0).prod(-1)


def from_sides(boxes, targets, area=overlap_area, eps=1e-7):
    """On each axis, the hull's side is the two boxes' sides less their signed overlap."""
    (low, high), (target_low, target_high) = wide(boxes).chunk(2, -1), wide(targets).chunk(2, -1)
    sides, target_sides = high - low, target_high - target_low
    shared = torch.minimum(high, target_high) - torch.maximum(low, target_low)
    overlap, hull = area(shared), (sides + target_sides - shared).prod(-1)
    union = sides.prod(-1) + target_sides.prod(-1) - overlap
    return (1 - overlap / (union + eps) + (hull - union) / (hull + eps)).mean().to(boxes.dtype)


def giou_from_sides(boxes, targets):
    return from_sides(boxes, targets)


def giou_clamps_area(boxes, targets):
    """It clamps the area and not the sides, so boxes that are apart on both axes overlap."""
    return from_sides(boxes, targets, area=lambda sides: sides.prod(-1).clamp(min=0))


def giou_without_epsilon(boxes, targets):
    """The epsilon is left out, so two boxes without area give NaN."""
    return from_sides(boxes, targets, eps=0.0)


SUBJECTS = [
    Subject(
        name="dice",
        reference=dice,
        example=dice_example,
        right=[dice_by_class],
        faulty=[dice_skips_absent_classes, dice_assumes_contiguous],
    ),
    Subject(
        name="focal",
        reference=partial(focal, reduction="none"),
        example=focal_example,
        right=[focal_fused],
        faulty=[focal_clamps_probability, focal_scalar_upstream],
    ),
    Subject(
        name="giou",
        reference=giou,
        example=giou_example,
        right=[giou_from_sides],
        faulty=[giou_clamps_area, giou_without_epsilon],
    ),
]
