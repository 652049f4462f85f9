"""Losses that tune a policy: DPO and GRPO."""

import math

import torch
import torch.nn.functional as F
from subject import Subject, seeded, wide


def dpo(chosen, rejected, ref_chosen, ref_rejected, beta=0.1, label_smoothing=0.05):
    logits = beta * ((chosen - rejected) - (ref_chosen - ref_rejected))
    losses = -F.logsigmoid(logits) * (1 - label_smoothing) - F.logsigmoid(-logits) * label_smoothing
    return losses.mean(), beta * (chosen - ref_chosen).detach(), beta * (rejected - ref_rejected).detach()


@seeded
def dpo_example():
    chosen, rejected, ref_chosen, ref_rejected = (3 * torch.randn(6) - 20 for _ in range(4))
    return chosen.requires_grad_(), rejected.requires_grad_(), ref_chosen, ref_rejected


class SmoothedLogistic(torch.autograd.Function):
    @staticmethod
    def forward(ctx, margin, smoothing):
        ctx.save_for_backward(margin)
        ctx.smoothing = smoothing
        hinge = torch.where(margin > 0, smoothing * margin, (smoothing - 1) * margin)
        return (hinge + torch.exp(-margin.abs()).log1p()).mean()

    @staticmethod
    def backward(ctx, upstream):
        (margin,) = ctx.saved_tensors
        return upstream * (ctx.smoothing - torch.sigmoid(-margin)) / margin.numel(), None


class LastLayerLogistic(SmoothedLogistic):
    @staticmethod
    def backward(ctx, upstream):
        return SmoothedLogistic.backward(ctx, torch.ones_like(upstream))


def from_rewards(logistic, chosen, rejected, ref_chosen, ref_rejected, beta=0.1, label_smoothing=0.05):
    won, lost = beta * (wide(chosen) - wide(ref_chosen)), beta * (wide(rejected) - wide(ref_rejected))
    loss = logistic(won - lost, label_smoothing)
    return tuple(result.to(chosen.dtype) for result in (loss, won.detach(), lost.detach()))


def dpo_by_hand(chosen, rejected, ref_chosen, ref_rejected):
    return from_rewards(SmoothedLogistic.apply, chosen, rejected, ref_chosen, ref_rejected)


def dpo_last_layer(chosen, rejected, ref_chosen, ref_rejected):
    """The backward pass takes the upstream gradient to be 1."""
    return from_rewards(LastLayerLogistic.apply, chosen, rejected, ref_chosen, ref_rejected)


def dpo_log_of_sigmoid(chosen, rejected, ref_chosen, ref_rejected):
    """It takes the logarithm of a sigmoid, which underflows when the rejected answer is far ahead."""

    def logistic(margin, smoothing):
        return (smoothing * margin - margin.sigmoid().log()).mean()

    return from_rewards(logistic, chosen, rejected, ref_chosen, ref_rejected)


def grpo(logps, old_logps, ref_logps, advantages, mask, epsilon=0.2, beta=0.04):
    ratio = torch.exp(logps - old_logps)
    clipped = torch.clamp(ratio, 1 - epsilon, 1 + epsilon)
    gain = torch.min(ratio * advantages.unsqueeze(1), clipped * advantages.unsqueeze(1))
    kl = torch.exp(ref_logps - logps) - (ref_logps - logps) - 1
    return (((beta * kl - gain) * mask).sum(-1) / mask.sum(-1).clamp(min=1)).mean()


@seeded
def grpo_example():
    logps = -0.5 - 3 * torch.rand(4, 7)
    old_logps, ref_logps = (logps + 0.05 * torch.randn(4, 7) for _ in range(2))
    mask = torch.arange(7) < torch.tensor([[7], [3], [5], [6]])
    return logps.requires_grad_(), old_logps, ref_logps, torch.randn(4), mask.long()


LOW, HIGH = math.log(0.8), math.log(1.2)


def one_sided_clip(log_ratio, advantages):
    return torch.where(advantages >= 0, log_ratio.clamp(max=HIGH), log_ratio.clamp(min=LOW))


def in_log_space(logps, old_logps, ref_logps, advantages, mask, clip=one_sided_clip, least_tokens=1):
    advantages, drift = wide(advantages)[:, None], wide(ref_logps) - wide(logps)
    gain = advantages * clip(wide(logps) - wide(old_logps), advantages).exp()
    shares = mask / mask.to(gain.dtype).sum(-1, keepdim=True).clamp(min=least_tokens)
    return ((shares * (0.04 * (drift.expm1() - drift) - gain)).sum() / len(logps)).to(logps.dtype)


def grpo_in_log_space(logps, old_logps, ref_logps, advantages, mask):
    return in_log_space(logps, old_logps, ref_logps, advantages, mask)


def grpo_clips_both_sides(logps, old_logps, ref_logps, advantages, mask):
    """It clips the ratio even where the unclipped term is the worse one."""
    return in_log_space(logps, old_logps, ref_logps, advantages, mask, clip=lambda ratio, _: ratio.clamp(LOW, HIGH))


def grpo_empty_completion(logps, old_logps, ref_logps, advantages, mask):
    """A completion that is masked whole divides 0 by 0."""
    return in_log_space(logps, old_logps, ref_logps, advantages, mask, least_tokens=0)


SUBJECTS = [
    Subject(
        name="dpo",
        reference=dpo,
        example=dpo_example,
        right=[dpo_by_hand],
        faulty=[dpo_last_layer, dpo_log_of_sigmoid],
    ),
    Subject(
        name="grpo",
        reference=grpo,
        example=grpo_example,
        right=[grpo_in_log_space],
        faulty=[grpo_clips_both_sides, grpo_empty_completion],
    ),
]
