"""Losses that align language models."""

import torch
import torch.nn.functional as F
from subject import Subject, seeded, wide


def padded(lengths, width):
    return (torch.arange(width) < torch.tensor(lengths)[:, None]).long()


def kto(policy, frozen, desirable, beta=0.1, desirable_weight=1.0, undesirable_weight=1.0):
    ratio = policy.float() - frozen.float()
    kl = ratio.mean().clamp(min=0).detach()
    good = desirable_weight * (1 - torch.sigmoid(beta * (ratio - kl)))
    bad = undesirable_weight * (1 - torch.sigmoid(beta * (kl - ratio)))
    return torch.where(desirable, good, bad).mean(), beta * ratio.detach()


def kto_terms(ratio, kl, desirable, beta, desirable_weight, undesirable_weight):
    sign = 1 - 2 * desirable.to(ratio.dtype)
    weight = torch.full_like(ratio, undesirable_weight).masked_fill(desirable, desirable_weight)
    return weight * torch.sigmoid(sign * beta * (ratio - kl.detach())), beta * ratio.detach()


def kto_signed(policy, frozen, desirable, beta=0.1, desirable_weight=1.0, undesirable_weight=1.0):
    ratio = wide(policy) - wide(frozen)
    terms, rewards = kto_terms(ratio, ratio.mean().relu(), desirable, beta, desirable_weight, undesirable_weight)
    return terms.mean(), rewards


def kto_negative_kl(policy, frozen, desirable, beta=0.1, desirable_weight=1.0, undesirable_weight=1.0):
    """The estimate of the KL is not clamped at zero."""
    ratio = wide(policy) - wide(frozen)
    terms, rewards = kto_terms(ratio, ratio.mean(), desirable, beta, desirable_weight, undesirable_weight)
    return terms.mean(), rewards


def kto_paired(policy, frozen, desirable, beta=0.1, desirable_weight=1.0, undesirable_weight=1.0):
    """Averages the two groups' means, as if the batch were always balanced."""
    ratio = wide(policy) - wide(frozen)
    terms, rewards = kto_terms(ratio, ratio.mean().relu(), desirable, beta, desirable_weight, undesirable_weight)
    return (terms[desirable].mean() + terms[~desirable].mean()) / 2, rewards


@seeded
def kto_batch():
    frozen = -20 - 60 * torch.rand(16)
    return (frozen + 1 + torch.randn(16)).requires_grad_(), frozen, torch.arange(16) % 2 == 0


class RewardModel(torch.nn.Module):
    """Bradley-Terry on the reward of each sequence's last token."""

    def __init__(self):
        super().__init__()
        self.head = torch.nn.Parameter(torch.randn(1, 16, generator=torch.Generator().manual_seed(1)) / 4)

    def reward(self, hidden, mask):
        last = (mask * torch.arange(mask.shape[1])).argmax(1)
        return F.linear(hidden, self.head).squeeze(-1)[torch.arange(len(hidden)), last]

    def forward(self, chosen, rejected, chosen_mask, rejected_mask):
        return -F.logsigmoid(self.reward(chosen, chosen_mask) - self.reward(rejected, rejected_mask)).mean()


class PooledFirst(RewardModel):
    def last(self, mask):
        return torch.where(mask != 0, torch.arange(mask.shape[1]), 0).amax(1)

    def pooled(self, hidden, mask):
        return wide(hidden[torch.arange(len(hidden)), self.last(mask)])

    def penalty(self, margin):
        return F.softplus(-margin)

    def forward(self, chosen, rejected, chosen_mask, rejected_mask):
        margin = (self.pooled(chosen, chosen_mask) - self.pooled(rejected, rejected_mask)) @ wide(self.head[0])
        return self.penalty(margin).mean().to(chosen.dtype)


class RightPaddingOnly(PooledFirst):
    """Finds the last token from the count of tokens, which is wrong under left padding."""

    def last(self, mask):
        return (mask.long().sum(1) - 1).clamp(min=0)


class GuardedLog(PooledFirst):
    """Takes log(sigmoid + 1e-8), so a badly misranked pair has a capped loss and no gradient."""

    def penalty(self, margin):
        return -torch.log(torch.sigmoid(margin) + 1e-8)


@seeded
def reward_batch():
    chosen, rejected = (torch.randn(4, 10, 16, requires_grad=True) for _ in range(2))
    return chosen, rejected, padded([10, 7, 4, 9], 10), padded([6, 10, 8, 5], 10)


def unlikelihood(logits, negatives):
    keep = negatives != -100
    probs = F.softmax(logits.float(), dim=-1).gather(-1, negatives.clamp(min=0).unsqueeze(-1)).squeeze(-1)
    return (-torch.log(torch.clamp(1 - probs, min=1e-5)) * keep).sum() / keep.sum().clamp(min=1)


def unlikelihood_of_blocks(logits, negatives, blocks):
    keep = negatives != -100
    top = wide(logits.detach()).amax(-1, keepdim=True)
    total = torch.stack([(wide(block) - top).exp().sum(-1) for block in blocks]).sum(0)
    picked = (wide(logits.gather(-1, negatives.clamp(min=0)[..., None])) - top).exp()[..., 0]
    return -(1 - picked / total).clamp(min=1e-5).log()[keep].sum() / keep.sum().clamp(min=1)


def unlikelihood_blocked(logits, negatives):
    return unlikelihood_of_blocks(logits, negatives, logits.split(1024, -1))


def unlikelihood_zero_filled(logits, negatives):
    """Fills the vocabulary up to a multiple of 16 with zeros, not with minus infinity."""
    return unlikelihood_of_blocks(logits, negatives, F.pad(logits, (0, -logits.shape[-1] % 16)).split(1024, -1))


def unlikelihood_skips_token_zero(logits, negatives):
    """Keeps the tokens above zero, so token 0 counts as padding."""
    return unlikelihood_blocked(logits, torch.where(negatives > 0, negatives, -100))


@seeded
def unlikelihood_batch():
    negatives = torch.randint(3, 48, (3, 8)).masked_fill(padded([8, 5, 6], 8) == 0, -100)
    return (2 * torch.randn(3, 8, 48)).requires_grad_(), negatives


def reverse_kl(hidden, weight, frozen_logits, mask):
    logp = F.log_softmax(F.linear(hidden, weight).float(), dim=-1)
    logq = F.log_softmax(frozen_logits.float(), dim=-1)
    return ((logp.exp() * (logp - logq)).sum(-1) * mask).sum() / mask.sum().clamp(min=1)


class FusedReverseKL(torch.autograd.Function):
    """Makes the gradients chunk by chunk in the forward pass."""

    @staticmethod
    def forward(ctx, hidden, weight, frozen, share, overwrite, scale_weight):
        loss, by_hidden, by_weight, by_frozen = 0, [], torch.zeros_like(wide(weight)), []
        for rows, others, shares in zip(hidden.split(256), frozen.split(256), share.split(256), strict=True):
            logp, logq = wide(F.linear(rows, weight)).log_softmax(-1), wide(others).log_softmax(-1)
            kl = (logp.exp() * (logp - logq)).sum(-1, keepdim=True)
            by_logits = logp.exp() * (logp - logq - kl) * shares
            loss = loss + (kl * shares).sum()
            by_hidden.append(by_logits @ wide(weight))
            by_weight = by_logits.T @ wide(rows) + (0 if overwrite else by_weight)
            by_frozen.append((logq.exp() - logp.exp()) * shares)
        ctx.save_for_backward(torch.cat(by_hidden), by_weight, torch.cat(by_frozen))
        ctx.scale_weight = scale_weight
        return loss

    @staticmethod
    def backward(ctx, upstream):
        by_hidden, by_weight, by_frozen = ctx.saved_tensors
        by_weight = by_weight * upstream if ctx.scale_weight else by_weight.clone()
        return by_hidden * upstream, by_weight, by_frozen * upstream, None, None, None


def fused_kl(hidden, weight, frozen_logits, mask, overwrite=False, scale_weight=True):
    share = mask.reshape(-1, 1).to(wide(weight).dtype) / mask.sum().clamp(min=1)
    rows, others = hidden.flatten(0, -2), frozen_logits.flatten(0, -2)
    return FusedReverseKL.apply(rows, weight, others, share, overwrite, scale_weight)


def reverse_kl_fused(hidden, weight, frozen_logits, mask):
    return fused_kl(hidden, weight, frozen_logits, mask)


def reverse_kl_last_chunk(hidden, weight, frozen_logits, mask):
    """Each chunk of 256 tokens overwrites the head's gradient."""
    return fused_kl(hidden, weight, frozen_logits, mask, overwrite=True)


def reverse_kl_unscaled_head(hidden, weight, frozen_logits, mask):
    """The upstream gradient does not scale the head's gradient."""
    return fused_kl(hidden, weight, frozen_logits, mask, scale_weight=False)


@seeded
def reverse_kl_batch():
    hidden, weight = torch.randn(2, 9, 12), torch.randn(40, 12) / 3
    frozen_logits = hidden @ weight.T + 0.5 * torch.randn(2, 9, 40)
    return hidden.requires_grad_(), weight.requires_grad_(), frozen_logits, padded([9, 6], 9)


SUBJECTS = [
    Subject(name="kto", reference=kto, example=kto_batch, right=[kto_signed], faulty=[kto_negative_kl, kto_paired]),
    Subject(
        name="bradley_terry",
        reference=RewardModel(),
        example=reward_batch,
        right=[PooledFirst()],
        faulty=[RightPaddingOnly(), GuardedLog()],
    ),
    Subject(
        name="unlikelihood",
        reference=unlikelihood,
        example=unlikelihood_batch,
        right=[unlikelihood_blocked],
        faulty=[unlikelihood_zero_filled, unlikelihood_skips_token_zero],
    ),
    Subject(
        name="reverse_kl",
        reference=reverse_kl,
        example=reverse_kl_batch,
        right=[reverse_kl_fused],
        faulty=[reverse_kl_last_chunk, reverse_kl_unscaled_head],
    ),
]
