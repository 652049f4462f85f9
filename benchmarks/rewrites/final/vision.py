"""Losses on images, landmarks and embeddings."""

import math

import torch
import torch.nn.functional as F
from subject import Subject, seeded, wide


def dino(student, teacher, center, student_temp=0.1, teacher_temp=0.04):
    targets = F.softmax((teacher - center) / teacher_temp, dim=-1).detach()
    return torch.sum(-targets * F.log_softmax(student / student_temp, dim=-1), dim=-1).mean()


def soft_entropy(student, weights, student_temp):
    scaled = (wide(student) - wide(student.detach()).amax(-1, keepdim=True)) / student_temp
    losses = scaled.exp().sum(-1).log() - (weights * scaled).sum(-1) / weights.sum(-1)
    return losses.mean().to(student.dtype)


def dino_unnormalised(student, teacher, center, student_temp=0.1, teacher_temp=0.04):
    scores = (wide(teacher) - wide(center)).detach() / teacher_temp
    return soft_entropy(student, (scores - scores.amax(-1, keepdim=True)).exp(), student_temp)


def dino_shared_maximum(student, teacher, center, student_temp=0.1, teacher_temp=0.04):
    """Shifts the teacher by the maximum of the batch, not of the row, so a low row underflows."""
    scores = (wide(teacher) - wide(center)).detach() / teacher_temp
    return soft_entropy(student, (scores - scores.max()).exp(), student_temp)


def dino_centres_in_place(student, teacher, center, student_temp=0.1, teacher_temp=0.04):
    """Centres the caller's teacher tensor in place."""
    scores = wide(teacher.detach().sub_(center.detach())) / teacher_temp
    return soft_entropy(student, (scores - scores.amax(-1, keepdim=True)).exp(), student_temp)


@seeded
def dino_batch():
    teacher = 0.2 * torch.randn(8, 64)
    return (teacher + 0.1 * torch.randn(8, 64)).requires_grad_(), teacher, teacher.mean(0, keepdim=True)


class CentreLoss(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.centres = torch.nn.Parameter(torch.randn(50, 16, generator=torch.Generator().manual_seed(1)))

    def forward(self, features, labels):
        return 0.5 * (features - self.centres[labels]).pow(2).sum(1).mean()


class Pull(torch.autograd.Function):
    @staticmethod
    def forward(ctx, features, centres, labels, accumulate):
        gap = wide(features) - wide(centres)[labels]
        ctx.save_for_backward(gap, labels)
        ctx.shape, ctx.accumulate = centres.shape, accumulate
        return (gap.square().sum() / (2 * len(gap))).to(features.dtype)

    @staticmethod
    def backward(ctx, upstream):
        gap, labels = ctx.saved_tensors
        pull = gap * (wide(upstream) / len(gap))
        return pull, pull.new_zeros(ctx.shape).index_put_((labels,), -pull, ctx.accumulate), None, None


class ScatteredCentres(CentreLoss):
    def forward(self, features, labels):
        return Pull.apply(features, self.centres, labels, True)


class LostUpdates(CentreLoss):
    """Stores the centres' gradient without adding, so a repeated label keeps only one sample's share."""

    def forward(self, features, labels):
        return Pull.apply(features, self.centres, labels, False)


class ExpandedSquare(CentreLoss):
    """Expands the square in the input's dtype, which cancels once the features are near their centres."""

    def forward(self, features, labels):
        centres = self.centres[labels]
        return 0.5 * (features.square().sum(1) + centres.square().sum(1) - 2 * (features * centres).sum(1)).mean()


@seeded
def centre_batch():
    return torch.randn(12, 16, requires_grad=True), torch.randperm(50)[:12]


def total_variation(images, weight=1.0):
    down = (images[:, :, 1:, :] - images[:, :, :-1, :]).abs().mean()
    across = (images[:, :, :, 1:] - images[:, :, :, :-1]).abs().mean()
    return weight * (down + across)


def variation(images, axis):
    steps = wide(images).diff(dim=axis)
    return (steps * steps.detach().sign()).sum(), steps.numel()


def variation_by_signs(images, weight=1.0):
    (down, downs), (across, acrosses) = variation(images, 2), variation(images, 3)
    return (weight * (down / downs + across / acrosses)).to(images.dtype)


def variation_of_squares(images, weight=1.0):
    """Divides both directions by one count, which is right only for square images."""
    (down, count), (across, _) = variation(images, 2), variation(images, 3)
    return (weight * (down + across) / count).to(images.dtype)


def variation_ignores_strides(images, weight=1.0):
    """Reads the memory as if it were contiguous, which a channels-last batch is not."""
    _, channels, height, width = images.shape
    return variation_by_signs(
        images.as_strided(images.shape, (channels * height * width, height * width, width, 1)), weight
    )


@seeded
def image_batch():
    return (torch.rand(2, 3, 12, 12, requires_grad=True),)


def wing(predicted, target, visible, omega=10.0, epsilon=2.0):
    error = (predicted - target).abs()
    offset = omega - omega * math.log(1 + omega / epsilon)
    losses = torch.where(error < omega, omega * torch.log(1 + error / epsilon), error - offset)
    return (losses.sum(-1) * visible).mean()


def wing_of_parts(error, near, visible, omega, epsilon):
    return ((omega * torch.log1p(near / epsilon) + (error - near)).sum(-1) * visible).mean()


def wing_split(predicted, target, visible, omega=10.0, epsilon=2.0):
    error = wide(predicted - target).abs()
    near = error.masked_fill(error >= omega, omega)
    return wing_of_parts(error, near, visible, omega, epsilon).to(predicted.dtype)


def wing_fixed_knee(predicted, target, visible, omega=10.0, epsilon=2.0):
    """The knee stays at the default omega, whatever omega is given."""
    error = wide(predicted - target).abs()
    near = error.masked_fill(error >= 10, 10)
    return wing_of_parts(error, near, visible, omega, epsilon).to(predicted.dtype)


def wing_root_of_square(predicted, target, visible, omega=10.0, epsilon=2.0):
    """Takes the error as the root of its square, whose gradient is NaN at an exact hit."""
    error = wide(predicted - target).square().sqrt()
    near = error.masked_fill(error >= omega, omega)
    return wing_of_parts(error, near, visible, omega, epsilon).to(predicted.dtype)


@seeded
def landmark_batch():
    target = 112 * torch.rand(4, 17, 2)
    return (target + 5 * torch.randn(4, 17, 2)).requires_grad_(), target, torch.rand(4, 17) < 0.85


SUBJECTS = [
    Subject(
        name="dino",
        reference=dino,
        example=dino_batch,
        right=[dino_unnormalised],
        faulty=[dino_shared_maximum, dino_centres_in_place],
    ),
    Subject(
        name="centre",
        reference=CentreLoss(),
        example=centre_batch,
        right=[ScatteredCentres()],
        faulty=[LostUpdates(), ExpandedSquare()],
    ),
    Subject(
        name="total_variation",
        reference=total_variation,
        example=image_batch,
        right=[variation_by_signs],
        faulty=[variation_of_squares, variation_ignores_strides],
    ),
    Subject(
        name="wing",
        reference=wing,
        example=landmark_batch,
        right=[wing_split],
        faulty=[wing_fixed_knee, wing_root_of_square],
    ),
]
