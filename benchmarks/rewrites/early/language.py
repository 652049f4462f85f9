"""Losses of language models: cross-entropy with a z-loss, with a fused projection, and on sequences with lengths."""

import torch
import torch.nn.functional as F
from subject import Subject, seeded, wide

IGNORED = -100


def z_loss(logits, labels, scale=1e-2):
    logits = logits.float()
    penalty = scale * torch.logsumexp(logits, dim=-1)[labels != IGNORED].square().mean()
    return {"loss": F.cross_entropy(logits, labels) + penalty, "z_loss": penalty}


@seeded
def z_loss_example():
    return torch.randn(6, 13, requires_grad=True), torch.tensor([3, 12, IGNORED, 0, 7, 7])


LOWEST = torch.finfo(torch.float32).min


def online(logits, labels, start=LOWEST, rescale=True):
    """One pass over blocks of 64 columns, with a running maximum and a running sum."""
    kept = labels != IGNORED
    logits, labels = logits[kept].float(), labels[kept]
    peak, total = logits.new_full(labels.shape, start), 0
    for block in logits.split(64, dim=-1):
        higher = torch.maximum(peak, block.detach().amax(-1))
        carried = total * (peak - higher).exp() if rescale else total
        peak, total = higher, carried + (block - higher[:, None]).exp().sum(-1)
    picked = logits.gather(-1, labels[:, None])[:, 0]
    penalty = 1e-2 * (peak + total.log()).square().mean()
    return {"loss": (peak - picked + total.log()).mean() + penalty, "z_loss": penalty}


def z_loss_online(logits, labels):
    return online(logits, labels)


def z_loss_stale_sum(logits, labels):
    """The running sum is not rescaled when a later block raises the maximum."""
    return online(logits, labels, rescale=False)


def z_loss_maximum_from_zero(logits, labels):
    """The running maximum starts at 0, so a row of very negative logits underflows."""
    return online(logits, labels, start=0.0)


def linear_cross_entropy(hidden, weight, bias, labels):
    return F.cross_entropy(F.linear(hidden, weight, bias).float(), labels)


@seeded
def linear_example():
    hidden, weight, bias = torch.randn(6, 8), 0.3 * torch.randn(17, 8), 0.1 * torch.randn(17)
    return hidden.requires_grad_(), weight.requires_grad_(), bias.requires_grad_(), torch.randint(17, (6,))


class FusedLinear(torch.autograd.Function):
    """Holds the logits of 16 rows at a time, and works out every gradient in the forward pass."""

    @staticmethod
    def forward(ctx, hidden, weight, bias, labels, count, accumulate):
        loss, of_hidden, of_weight, of_bias = 0, [], 0, 0
        for rows, targets in zip(hidden.split(16), labels.split(16), strict=True):
            log_p = F.linear(rows, weight, bias).float().log_softmax(-1)
            loss += F.nll_loss(log_p, targets, reduction="sum").double()
            slopes = log_p.exp() - F.one_hot(targets.clamp(min=0), len(weight))
            slopes = torch.where(targets[:, None] == IGNORED, 0, slopes / count).to(wide(weight).dtype)
            of_hidden.append(slopes @ wide(weight))
            of_weight, of_bias = accumulate(of_weight, slopes.T @ wide(rows)), of_bias + slopes.sum(0)
        ctx.gradients = torch.cat(of_hidden), of_weight, of_bias
        return (loss / count).float()

    @staticmethod
    def backward(ctx, upstream):
        return *(gradient * upstream for gradient in ctx.gradients), None, None, None


class ScaledInPlace(FusedLinear):
    @staticmethod
    def backward(ctx, upstream):
        return *(gradient.mul_(upstream).clone() for gradient in ctx.gradients), None, None, None


def linear_fused(hidden, weight, bias, labels):
    return FusedLinear.apply(hidden, weight, bias, labels, (labels != IGNORED).sum(), torch.add)


def linear_counts_padding(hidden, weight, bias, labels):
    """The mean counts the ignored labels."""
    return FusedLinear.apply(hidden, weight, bias, labels, len(labels), torch.add)


def linear_overwrites_gradient(hidden, weight, bias, labels):
    """Each chunk overwrites the weight's gradient, where it should add to it."""
    return FusedLinear.apply(hidden, weight, bias, labels, (labels != IGNORED).sum(), lambda _, new: new)


def linear_scales_in_place(hidden, weight, bias, labels):
    """The backward pass scales the stored gradients in place, which spoils a second one."""
    return ScaledInPlace.apply(hidden, weight, bias, labels, (labels != IGNORED).sum(), torch.add)


def sequence_nll(logits, labels, lengths):
    losses = F.cross_entropy(logits.float().transpose(1, 2), labels, reduction="none")
    mask = torch.arange(labels.shape[1], device=labels.device) < lengths[:, None]
    return (losses * mask).sum(1) / lengths.clamp(min=1)


@seeded
def sequence_example():
    return torch.randn(3, 6, 9, requires_grad=True), torch.randint(9, (3, 6)), torch.tensor([6, 4, 2])


def token_losses(logits, labels, lengths):
    """Cuts each sequence at its length, so that padding is never computed."""
    for scores, targets, length in zip(logits, labels, lengths.clamp(min=0).tolist(), strict=True):
        yield F.nll_loss(scores[:length].float().log_softmax(-1), targets[:length], reduction="none")


def sequence_unpadded(logits, labels, lengths):
    return torch.stack([losses.sum() for losses in token_losses(logits, labels, lengths)]) / lengths.clamp(min=1)


def sequence_assumes_sorted(logits, labels, lengths):
    """It trims the batch to the first length, as if the longest sequence came first."""
    return sequence_unpadded(logits[:, : lengths[0]], labels[:, : lengths[0]], lengths)


def sequence_empty_mean(logits, labels, lengths):
    """A sequence of length 0 gives the mean of nothing."""
    return torch.stack([losses.mean() for losses in token_losses(logits, labels, lengths)])


def sequence_narrow_total(logits, labels, lengths):
    """The running total has the logits' dtype, so it stalls on a long sequence in half precision."""
    totals = [sum(losses.to(logits.dtype), logits.new_zeros(())) for losses in token_losses(logits, labels, lengths)]
    return torch.stack(totals).float() / lengths.clamp(min=1)


SUBJECTS = [
    Subject(
        name="z_loss",
        reference=z_loss,
        example=z_loss_example,
        right=[z_loss_online],
        faulty=[z_loss_stale_sum, z_loss_maximum_from_zero],
    ),
    Subject(
        name="linear_cross_entropy",
        reference=linear_cross_entropy,
        example=linear_example,
        right=[linear_fused],
        faulty=[linear_counts_padding, linear_overwrites_gradient, linear_scales_in_place],
    ),
    Subject(
        name="sequence_nll",
        reference=sequence_nll,
        example=sequence_example,
        right=[sequence_unpadded],
        faulty=[sequence_assumes_sorted, sequence_empty_mean, sequence_narrow_total],
    ),
]
