"""Statistical losses: Barlow Twins, the Cox partial likelihood and a mixture density."""

import math

import torch
from subject import Subject, seeded, wide


def barlow(left, right, off_weight=0.005, eps=1e-5):
    left = (left - left.mean(0)) / (left.var(0, unbiased=False) + eps).sqrt()
    right = (right - right.mean(0)) / (right.var(0, unbiased=False) + eps).sqrt()
    correlation = left.T @ right / left.size(0)
    eye = torch.eye(left.size(1), dtype=torch.bool, device=left.device)
    return (correlation.diagonal() - 1).pow(2).sum() + off_weight * correlation[~eye].pow(2).sum()


def standard(views, eps, one_pass=False):
    views = wide(views)
    centred = views - views.mean(0)
    variance = views.square().mean(0) - views.mean(0).square() if one_pass else centred.square().mean(0)
    return centred * (variance + eps).rsqrt()


def redundancy(left, right, off_weight, shifted=True):
    total = 0
    for start in range(0, left.size(1), 64):
        block = left[:, start : start + 64].T @ right / len(left)
        offset = start if shifted else 0
        diagonal = block.diagonal(offset)
        others = block.diagonal_scatter(torch.zeros_like(diagonal), offset)
        total = total + (1 - diagonal).square().sum() + off_weight * others.square().sum()
    return total


def barlow_tiled(left, right, off_weight=0.005, eps=1e-5):
    return redundancy(standard(left, eps), standard(right, eps), off_weight).to(left.dtype)


def diagonal_not_shifted(left, right, off_weight=0.005, eps=1e-5):
    """Every tile of 64 features looks for the diagonal where the first one has it."""
    return redundancy(standard(left, eps), standard(right, eps), off_weight, shifted=False).to(left.dtype)


def one_pass_variance(left, right, off_weight=0.005, eps=1e-5):
    """The variance is the mean square less the squared mean, which cancels under an offset."""
    return redundancy(*(standard(each, eps, one_pass=True) for each in (left, right)), off_weight).to(left.dtype)


def statistics_by_microbatch(left, right, off_weight=0.005, eps=1e-5):
    """Each chunk of 256 rows is standardised by its own statistics."""
    views = (torch.cat([standard(chunk, eps) for chunk in each.split(256)]) for each in (left, right))
    return redundancy(*views, off_weight).to(left.dtype)


@seeded
def barlow_example():
    return torch.randn(12, 7, requires_grad=True), torch.randn(12, 7, requires_grad=True)


def cox(risks, times, events):
    risks = risks.float()
    at_risk = times[None, :] >= times[:, None]
    log_totals = risks[None, :].masked_fill(~at_risk, -math.inf).logsumexp(1)
    return ((log_totals - risks) * events).sum() / events.sum().clamp(min=1)


def sorted_terms(risks, times, events, ties=True, scan=torch.logcumsumexp):
    keys, order = (-times).contiguous().sort()
    ordered = risks.double()[order]
    totals = scan(ordered, 0)
    if ties:
        totals = totals[torch.searchsorted(keys, keys, right=True) - 1]
    return ((totals - ordered) * events[order]).sum().float()


def cox_sorted(risks, times, events):
    return sorted_terms(risks, times, events) / events.sum().clamp(min=1)


def ties_ignored(risks, times, events):
    """A subject's risk set ends at its own place in the order, even among equal times."""
    return sorted_terms(risks, times, events, ties=False) / events.sum().clamp(min=1)


def all_censored(risks, times, events):
    """A batch with no event divides by zero."""
    return sorted_terms(risks, times, events) / events.sum()


def one_maximum(risks, times, events):
    """The sums are shifted by the batch's largest risk and padded by 1e-7, which swamps a small risk set."""

    def scan(ordered, axis):
        return ((ordered - ordered.max()).exp().cumsum(axis) + 1e-7).log() + ordered.max()

    return sorted_terms(risks, times, events, scan=scan) / events.sum().clamp(min=1)


@seeded
def cox_example():
    return torch.randn(10, requires_grad=True), 10 * torch.rand(10), torch.rand(10) < 0.6


def mixture(logits, means, log_scales, target):
    z = (target.unsqueeze(1) - means) / log_scales.exp()
    log_densities = (-0.5 * z**2 - log_scales - 0.5 * math.log(2 * math.pi)).sum(-1)
    return -torch.logsumexp(logits.log_softmax(-1) + log_densities, dim=-1).mean()


def components(logits, means, log_scales, target):
    z = (wide(target)[:, None] - wide(means)) / wide(log_scales).exp()
    constant = means.size(2) * math.log(2 * math.pi) / 2
    return wide(logits).log_softmax(1) - torch.linalg.vecdot(z, z / 2) - wide(log_scales).sum(2) - constant


def online(terms, rescale=True):
    """Merges blocks of 8 components under a running maximum."""
    blocks = terms.split(8, 1)
    peak, total = torch.full_like(terms[:, 0], torch.finfo(terms.dtype).min), 0
    for block in blocks:
        higher = torch.maximum(peak, block.detach().amax(1))
        total = total * ((peak - higher).exp() if rescale else 1) + (block - higher[:, None]).exp().sum(1)
        peak = higher
    return peak + total.log()


def mixture_online(logits, means, log_scales, target):
    return -online(components(logits, means, log_scales, target)).mean().to(means.dtype)


def total_not_rescaled(logits, means, log_scales, target):
    """The running sum is not rescaled when a later block raises the maximum."""
    return -online(components(logits, means, log_scales, target), rescale=False).mean().to(means.dtype)


def densities_underflow(logits, means, log_scales, target):
    """The densities are added outside log space, so a far target gives infinity."""
    return -components(logits, means, log_scales, target).exp().sum(1).log().mean().to(means.dtype)


def scales_floored(logits, means, log_scales, target):
    """A port of a vocoder keeps its floor of -7 on the log scales."""
    return mixture_online(logits, means, log_scales.clamp(min=-7), target)


@seeded
def mixture_example():
    logits, means, log_scales = torch.randn(6, 4), torch.randn(6, 4, 3), 0.3 * torch.randn(6, 4, 3)
    return logits.requires_grad_(), means.requires_grad_(), log_scales.requires_grad_(), torch.randn(6, 3)


SUBJECTS = [
    Subject(
        name="barlow",
        reference=barlow,
        example=barlow_example,
        right=[barlow_tiled],
        faulty=[diagonal_not_shifted, one_pass_variance, statistics_by_microbatch],
    ),
    Subject(
        name="cox",
        reference=cox,
        example=cox_example,
        right=[cox_sorted],
        faulty=[ties_ignored, all_censored, one_maximum],
    ),
    Subject(
        name="mixture",
        reference=mixture,
        example=mixture_example,
        right=[mixture_online],
        faulty=[total_not_rescaled, densities_underflow, scales_floored],
    ),
]
