"""Losses on images and sound: SSIM, scale-invariant depth and SI-SDR."""

import torch
import torch.nn.functional as F
from subject import Subject, seeded, wide


def ssim(image, target, window=5, data_range=1.0):
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    mu_x, mu_y = F.avg_pool2d(image, window, 1), F.avg_pool2d(target, window, 1)
    var_x = F.avg_pool2d(image * image, window, 1) - mu_x**2
    var_y = F.avg_pool2d(target * target, window, 1) - mu_y**2
    cov = F.avg_pool2d(image * target, window, 1) - mu_x * mu_y
    return 1 - ((2 * mu_x * mu_y + c1) * (2 * cov + c2) / ((mu_x**2 + mu_y**2 + c1) * (var_x + var_y + c2))).mean()


def ssim_centred(image, target, window=5, data_range=1.0):
    x, y = (wide(each).unfold(2, window, 1).unfold(3, window, 1).flatten(-2) for each in (image, target))
    mu_x, mu_y = x.mean(-1), y.mean(-1)
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    x, y = x - mu_x[..., None], y - mu_y[..., None]
    light = (2 * mu_x * mu_y + c1) / (mu_x**2 + mu_y**2 + c1)
    shape = (2 * (x * y).mean(-1) + c2) / ((x**2 + y**2).mean(-1) + c2)
    return (1 - light * shape).mean().to(image.dtype)


def channels_last_misread(image, target, window=5, data_range=1.0):
    """The image's memory is read as if it were contiguous."""
    in_memory = image.permute(sorted(range(4), key=image.stride, reverse=True))
    return ssim_centred(in_memory.reshape(image.shape), target, window, data_range)


def square_images_only(image, target, window=5, data_range=1.0):
    """The grid takes the height for both sides, so the right of a wide image is left out."""
    return ssim_centred(image[..., : image.size(2)], target[..., : image.size(2)], window, data_range)


def prediction_clamped(image, target, window=5, data_range=1.0):
    """A port of the metric clamps the prediction to the range of the data."""
    return ssim_centred(image.clamp(0, data_range), target, window, data_range)


@seeded
def ssim_example():
    return torch.rand(2, 3, 9, 9, requires_grad=True), torch.rand(2, 3, 9, 9)


def silog(depth, truth, mask, variance_focus=0.85):
    error = depth[mask].log() - truth[mask].log()
    return 10 * torch.sqrt((error**2).mean() - variance_focus * error.mean() ** 2)


def log_errors(depth, truth, mask):
    return wide(depth).where(mask, 1).log() - wide(truth).where(mask, 1).log()


def from_moments(error, mask, focus, detach=False):
    mean = error.sum() / mask.sum()
    variance = (error - mean).where(mask, 0).square().sum() / mask.sum()
    return 10 * (variance + (1 - focus) * (mean.detach() if detach else mean) ** 2).sqrt()


def silog_dense(depth, truth, mask, variance_focus=0.85):
    return from_moments(log_errors(depth, truth, mask), mask, variance_focus).to(depth.dtype)


def holes_multiplied(depth, truth, mask, variance_focus=0.85):
    """The mask multiplies after the logarithm, so a masked depth of 0 gives NaN."""
    return from_moments((wide(depth).log() - wide(truth).log()) * mask, mask, variance_focus).to(depth.dtype)


def near_depths_clamped(depth, truth, mask, variance_focus=0.85):
    """The prediction is clamped at 1e-3 before the logarithm."""
    return silog_dense(depth.clamp(min=1e-3), truth, mask, variance_focus)


def mean_detached(depth, truth, mask, variance_focus=0.85):
    """The backward pass treats the mean error as a constant."""
    return from_moments(log_errors(depth, truth, mask), mask, variance_focus, detach=True).to(depth.dtype)


@seeded
def silog_example():
    return (0.5 + 9 * torch.rand(2, 6, 7)).requires_grad_(), 0.5 + 9 * torch.rand(2, 6, 7), torch.rand(2, 6, 7) < 0.8


def si_sdr(estimate, source, lengths, eps=1e-8):
    mask = torch.arange(estimate.size(1), device=estimate.device) < lengths[:, None]
    estimate = (estimate - (estimate * mask).sum(1, keepdim=True) / lengths[:, None]) * mask
    source = (source - (source * mask).sum(1, keepdim=True) / lengths[:, None]) * mask
    target = (estimate * source).sum(1, keepdim=True) / (source.pow(2).sum(1, keepdim=True) + eps) * source
    return (-10 * torch.log10((target.pow(2).sum(1) + eps) / ((estimate - target).pow(2).sum(1) + eps))).mean()


def centred(signal, lengths, mean_of_padding=False):
    mask = torch.arange(signal.size(1), device=signal.device) < lengths[:, None]
    signal = wide(signal).where(mask, 0)
    return (signal - signal.sum(1, keepdim=True) / (signal.size(1) if mean_of_padding else lengths[:, None])).where(
        mask, 0
    )


def dot(left, right):
    return sum(torch.linalg.vecdot(a, b) for a, b in zip(left.split(256, 1), right.split(256, 1), strict=True))


def decibels(estimate, source, eps, expanded=False):
    energy, overlap = dot(source, source), dot(estimate, source)
    gain = overlap / (energy + eps)
    signal, residual = gain * energy * gain, estimate - gain[:, None] * source
    noise = dot(estimate, estimate) - 2 * gain * overlap + signal if expanded else dot(residual, residual)
    return 10 * ((noise + eps) / (signal + eps)).log10().mean()


def si_sdr_by_dots(estimate, source, lengths, eps=1e-8):
    return decibels(centred(estimate, lengths), centred(source, lengths), eps).to(estimate.dtype)


def mean_over_padding(estimate, source, lengths, eps=1e-8):
    """The offset that is removed is divided by the padded length."""
    signals = (centred(each, lengths, mean_of_padding=True) for each in (estimate, source))
    return decibels(*signals, eps).to(estimate.dtype)


def noise_by_expansion(estimate, source, lengths, eps=1e-8):
    """The noise is a difference of energies, which cancels when the estimate is good."""
    return decibels(centred(estimate, lengths), centred(source, lengths), eps, expanded=True).to(estimate.dtype)


def no_epsilon(estimate, source, lengths, eps=1e-8):
    """eps is left out, so a silent source gives NaN."""
    return si_sdr_by_dots(estimate, source, lengths, 0.0)


@seeded
def si_sdr_example():
    source = torch.randn(3, 40)
    return (source + 0.7 * torch.randn(3, 40)).requires_grad_(), source, torch.full((3,), 40)


SUBJECTS = [
    Subject(
        name="ssim",
        reference=ssim,
        example=ssim_example,
        right=[ssim_centred],
        faulty=[channels_last_misread, square_images_only, prediction_clamped],
    ),
    Subject(
        name="silog",
        reference=silog,
        example=silog_example,
        right=[silog_dense],
        faulty=[holes_multiplied, near_depths_clamped, mean_detached],
    ),
    Subject(
        name="si_sdr",
        reference=si_sdr,
        example=si_sdr_example,
        right=[si_sdr_by_dots],
        faulty=[mean_over_padding, noise_by_expansion, no_epsilon],
    ),
]
