"""Losses of regression and ranking: Gaussian likelihood, pinball and ListMLE."""

import torch
from subject import Subject, seeded, wide


def gaussian_nll(mean, variance, target, floor=1e-4):
    variance = variance.clamp(min=floor)
    return 0.5 * (variance.log() + (mean - target) ** 2 / variance).mean(-1)


class Gaussian(torch.autograd.Function):
    @staticmethod
    def forward(ctx, error, variance):
        ctx.save_for_backward(error / variance, variance)
        return (variance.log() + error * (error / variance)).sum(-1) / (2 * error.size(-1))

    @staticmethod
    def backward(ctx, upstream):
        ratio, variance = ctx.saved_tensors
        upstream = upstream[..., None] / ratio.size(-1)
        return upstream * ratio, upstream / 2 / variance - upstream / 2 * ratio * ratio


def fused_gaussian(mean, variance, target, floor=1e-4, kernel=Gaussian):
    return kernel.apply(wide(mean) - wide(target), wide(variance.clamp(min=floor))).to(mean.dtype)


class OneUpstream(Gaussian):
    @staticmethod
    def backward(ctx, upstream):
        return Gaussian.backward(ctx, upstream.flatten()[:1].expand_as(upstream))


def reads_one_upstream(mean, variance, target, floor=1e-4):
    """Loads the upstream gradient as a scalar, though it has one value a row."""
    return fused_gaussian(mean, variance, target, floor, OneUpstream)


def slope_through_floor(mean, variance, target, floor=1e-4):
    """Floors the variance outside autograd, so a floored variance still gets a gradient."""
    return fused_gaussian(mean, variance.clamp(min=floor).detach() + (variance - variance.detach()), target, floor)


def assumes_dense_target(mean, variance, target, floor=1e-4):
    """Reads the target's memory as if it were contiguous."""
    if 0 not in target.stride():
        target = target.as_strided(target.shape, target.contiguous().stride())
    return fused_gaussian(mean, variance, target, floor)


@seeded
def forecasts():
    return torch.randn(6, 5, requires_grad=True), (torch.rand(6, 5) + 0.2).requires_grad_(), torch.randn(6, 5)


def pinball(predicted, target, levels, weights):
    """A target of NaN is missing."""
    seen = ~target.isnan()
    error = target[seen, None].float() - predicted[seen].float()
    losses = torch.maximum(levels.float() * error, (levels.float() - 1) * error).mean(1)
    return (losses * weights[seen].float()).sum() / weights[seen].float().sum()


def weighted_pinball(predicted, target, levels, weights, total=torch.sum):
    seen = ~target.isnan()
    error = (target.float()[:, None] - predicted.float()).where(seen[:, None], 0)
    weights = weights.float().where(seen, 0)
    slopes = levels.float() - (1 - error.detach().sign()) / 2
    return (weights[:, None] / total(weights) * slopes * error).sum() / predicted.size(1)


def floors_total_weight(predicted, target, levels, weights):
    """Guards the division with a floor of 1, which suits counts but not small weights."""
    return weighted_pinball(predicted, target, levels, weights, lambda each: each.sum().clamp(min=1))


def weighs_missing_targets(predicted, target, levels, weights):
    """Leaves the weights of missing targets in the denominator."""
    return weighted_pinball(predicted, target, levels, weights, lambda _: weights.float().sum())


def sorts_levels(predicted, target, levels, weights):
    """Sorts the quantile levels, but not the columns that go with them."""
    return weighted_pinball(predicted, target, levels.sort().values, weights)


@seeded
def quantiles():
    target = torch.randn(10)
    return torch.randn(10, 3, requires_grad=True), target, torch.tensor([0.1, 0.5, 0.9]), torch.rand(10) + 0.5


def list_mle(scores, relevance):
    ranked = scores.float().gather(1, relevance.argsort(dim=1, descending=True, stable=True))
    return (ranked.flip(1).logcumsumexp(1).flip(1) - ranked).sum(1).mean()


def doubling_scan(ranked):
    reach = 1
    while reach < ranked.size(1):
        ranked = torch.cat([ranked[:, :-reach].logaddexp(ranked[:, reach:]), ranked[:, -reach:]], 1)
        reach *= 2
    return ranked


def scanned_list_mle(scores, relevance, scan=doubling_scan):
    ranked = scores.float().take_along_dim(relevance.sort(dim=1, descending=True, stable=True).indices, 1)
    return (scan(ranked) - ranked).sum() / len(scores)


def one_shift_a_list(scores, relevance):
    """Shifts a whole list by its top score, so a tail far below the top underflows."""

    def scan(ranked):
        top = ranked.detach().amax(1, keepdim=True)
        return (ranked - top).exp().flip(1).cumsum(1).flip(1).log() + top

    return scanned_list_mle(scores, relevance, scan)


def reverses_ties(scores, relevance):
    """Sorts upward and flips, which reverses the order of equally relevant items."""
    return scanned_list_mle(scores.flip(1), relevance.flip(1))


def scan_loses_carry(scores, relevance):
    """Scans blocks of 256 items, and carries nothing from one to the next."""
    return scanned_list_mle(scores, relevance, lambda x: torch.cat([doubling_scan(b) for b in x.split(256, 1)], 1))


@seeded
def lists():
    return torch.randn(4, 7, requires_grad=True), torch.rand(4, 7)


SUBJECTS = [
    Subject(
        name="gaussian_nll",
        reference=gaussian_nll,
        example=forecasts,
        right=[fused_gaussian],
        faulty=[reads_one_upstream, slope_through_floor, assumes_dense_target],
    ),
    Subject(
        name="pinball",
        reference=pinball,
        example=quantiles,
        right=[weighted_pinball],
        faulty=[floors_total_weight, weighs_missing_targets, sorts_levels],
    ),
    Subject(
        name="list_mle",
        reference=list_mle,
        example=lists,
        right=[scanned_list_mle],
        faulty=[one_shift_a_list, reverses_ties, scan_loses_carry],
    ),
]
