"""Losses that learn from preferences and rewards: SimPO, PPO and RankNet."""

import torch
import torch.nn.functional as F
from subject import Subject, seeded, wide


def simpo(chosen, rejected, chosen_labels, rejected_labels, beta=2.0, gamma=0.5, label_smoothing=0.0):
    def reward(logits, labels):
        mask = labels != -100
        logps = logits.float().log_softmax(-1).gather(-1, labels.masked_fill(~mask, 0).unsqueeze(-1)).squeeze(-1)
        return beta * (logps * mask).sum(-1) / mask.sum(-1)

    margin = reward(chosen, chosen_labels) - reward(rejected, rejected_labels)
    losses = -F.logsigmoid(margin - gamma) * (1 - label_smoothing) - F.logsigmoid(gamma - margin) * label_smoothing
    return losses.mean(), margin.detach()


def mean_logp(logits, labels, first_token=0):
    total = 0
    for block, ids in zip(logits.split(16, 1), labels.split(16, 1), strict=True):
        total = total - F.cross_entropy(block.float().flatten(0, 1), ids.flatten(), reduction="none").view(
            ids.shape
        ).sum(1)
    return total / (labels >= first_token).sum(1)


def smoothed(margin, gamma, smoothing):
    return ((1 - smoothing) * F.softplus(gamma - margin) + smoothing * F.softplus(margin - gamma)).mean()


def simpo_chunked(chosen, rejected, chosen_labels, rejected_labels, beta=2.0, gamma=0.5, label_smoothing=0.0):
    margin = beta * (mean_logp(chosen, chosen_labels) - mean_logp(rejected, rejected_labels))
    return smoothed(margin, gamma, label_smoothing), margin.detach()


def token_zero_uncounted(chosen, rejected, chosen_labels, rejected_labels, beta=2.0, gamma=0.5, label_smoothing=0.0):
    """The length counts labels above 0, so token 0 is taken for padding."""
    margin = beta * (mean_logp(chosen, chosen_labels, 1) - mean_logp(rejected, rejected_labels, 1))
    return smoothed(margin, gamma, label_smoothing), margin.detach()


def smoothing_unused(chosen, rejected, chosen_labels, rejected_labels, beta=2.0, gamma=0.5, label_smoothing=0.0):
    """label_smoothing is accepted and never passed on."""
    return simpo_chunked(chosen, rejected, chosen_labels, rejected_labels, beta, gamma)


def shared_padding(chosen, rejected, chosen_labels, rejected_labels, beta=2.0, gamma=0.5, label_smoothing=0.0):
    """The padding of the chosen answer is applied to the rejected one too."""
    rejected_labels = rejected_labels.masked_fill(chosen_labels == -100, -100)
    return simpo_chunked(chosen, rejected, chosen_labels, rejected_labels, beta, gamma, label_smoothing)


@seeded
def simpo_example():
    labels = torch.randint(1, 19, (2, 3, 7))
    labels[..., :2] = -100
    return (
        torch.randn(3, 7, 19, requires_grad=True),
        torch.randn(3, 7, 19, requires_grad=True),
        *map(torch.clone, labels),
    )


def ppo(logps, values, old_logps, old_values, advantages, returns, mask, clip=0.2, value_clip=0.2):
    ratio = (logps - old_logps).exp()
    policy = torch.max(-advantages * ratio, -advantages * ratio.clamp(1 - clip, 1 + clip))
    clipped = old_values + (values - old_values).clamp(-value_clip, value_clip)
    value = 0.5 * torch.max((values - returns) ** 2, (clipped - returns) ** 2)
    return {"policy": (policy * mask).sum() / mask.sum(), "value": (value * mask).sum() / mask.sum()}


def policy_terms(logps, old_logps, advantages, clip):
    ratio = (wide(logps) - wide(old_logps)).exp()
    return -wide(advantages) * torch.where(advantages >= 0, ratio.clamp(max=1 + clip), ratio.clamp(min=1 - clip))


def value_terms(values, old_values, returns, clip):
    values, old_values, returns = wide(values), wide(old_values), wide(returns)
    clipped = old_values + (values - old_values).clamp(-clip, clip)
    return torch.maximum((values - returns).abs(), (clipped - returns).abs()).square() / 2


def masked_means(policy, value, mask, dtype, axes=(0, 1)):
    shares = mask.to(policy.dtype) / mask.sum(axes, keepdim=True)
    return {
        key: (terms * shares).sum(axes).mean().to(dtype) for key, terms in {"policy": policy, "value": value}.items()
    }


def ppo_by_sign(logps, values, old_logps, old_values, advantages, returns, mask, clip=0.2, value_clip=0.2):
    policy = policy_terms(logps, old_logps, advantages, clip)
    return masked_means(policy, value_terms(values, old_values, returns, value_clip), mask, logps.dtype)


def one_clip_range(logps, values, old_logps, old_values, advantages, returns, mask, clip=0.2, value_clip=0.2):
    """The value is clipped with the policy's range."""
    return ppo_by_sign(logps, values, old_logps, old_values, advantages, returns, mask, clip, clip)


def dual_clip_left_on(logps, values, old_logps, old_values, advantages, returns, mask, clip=0.2, value_clip=0.2):
    """A port keeps its source's dual clip, which caps the loss at three times the advantage."""
    policy = torch.minimum(policy_terms(logps, old_logps, advantages, clip), 3 * wide(advantages).abs())
    return masked_means(policy, value_terms(values, old_values, returns, value_clip), mask, logps.dtype)


def mean_of_row_means(logps, values, old_logps, old_values, advantages, returns, mask, clip=0.2, value_clip=0.2):
    """Every sequence weighs the same, whatever its number of tokens."""
    policy = policy_terms(logps, old_logps, advantages, clip)
    return masked_means(policy, value_terms(values, old_values, returns, value_clip), mask, logps.dtype, axes=1)


@seeded
def ppo_example():
    old_logps, old_values = -3 * torch.rand(4, 9) - 0.5, torch.randn(4, 9)
    logps, values = ((old + 0.15 * torch.randn(4, 9)).requires_grad_() for old in (old_logps, old_values))
    return (
        logps,
        values,
        old_logps,
        old_values,
        torch.randn(4, 9),
        torch.randn(4, 9),
        torch.ones(4, 9, dtype=torch.bool),
    )


def ranknet(scores, relevance, lengths, sigma=1.0):
    valid = torch.arange(scores.size(1), device=scores.device) < lengths[:, None]
    pairs = (relevance[:, :, None] > relevance[:, None, :]) & valid[:, :, None] & valid[:, None, :]
    losses = -F.logsigmoid(sigma * (scores[:, :, None] - scores[:, None, :]))
    return (losses * pairs).sum((1, 2)) / pairs.sum((1, 2)).clamp(min=1)


class Lambdas(torch.autograd.Function):
    """Keeps one gradient for each document, and no matrix of pairs."""

    @staticmethod
    def forward(ctx, scores, pairs, sigma):
        gaps = sigma * (wide(scores)[:, None, :] - wide(scores)[:, :, None])
        count = pairs.sum((1, 2)).clamp(min=1)
        pulls = torch.where(pairs, sigma * gaps.sigmoid(), 0)
        ctx.save_for_backward((pulls.sum(1) - pulls.sum(2)) / count[:, None])
        return (torch.where(pairs, F.softplus(gaps, threshold=40), 0).sum((1, 2)) / count).to(scores.dtype)

    @staticmethod
    def backward(ctx, upstream):
        return (ctx.saved_tensors[0] * upstream[:, None]).to(upstream.dtype), None, None


class FirstUpstream(Lambdas):
    @staticmethod
    def backward(ctx, upstream):
        return Lambdas.backward(ctx, upstream[:1])


def ordered_pairs(relevance, lengths, losers_masked=True):
    valid = torch.arange(relevance.size(1), device=relevance.device) < lengths[:, None]
    pairs = (relevance[:, :, None] > relevance[:, None, :]) & valid[:, :, None]
    return pairs & valid[:, None, :] if losers_masked else pairs


def ranknet_lambdas(scores, relevance, lengths, sigma=1.0):
    return Lambdas.apply(scores, ordered_pairs(relevance, lengths), sigma)


def padding_loses(scores, relevance, lengths, sigma=1.0):
    """Only the better document of a pair is checked against the length."""
    return Lambdas.apply(scores, ordered_pairs(relevance, lengths, losers_masked=False), sigma)


def scalar_upstream(scores, relevance, lengths, sigma=1.0):
    """The backward pass loads one upstream gradient for all the queries."""
    return FirstUpstream.apply(scores, ordered_pairs(relevance, lengths), sigma)


def long_lists_cut(scores, relevance, lengths, sigma=1.0):
    """One block of 128 holds a query, and the documents beyond it are left out."""
    return ranknet_lambdas(scores, relevance, lengths.clamp(max=128), sigma)


@seeded
def ranknet_example():
    return torch.randn(3, 8, requires_grad=True), torch.randint(0, 5, (3, 8)), torch.full((3,), 8)


SUBJECTS = [
    Subject(
        name="simpo",
        reference=simpo,
        example=simpo_example,
        right=[simpo_chunked],
        faulty=[token_zero_uncounted, smoothing_unused, shared_padding],
    ),
    Subject(
        name="ppo",
        reference=ppo,
        example=ppo_example,
        right=[ppo_by_sign],
        faulty=[one_clip_range, dual_clip_left_on, mean_of_row_means],
    ),
    Subject(
        name="ranknet",
        reference=ranknet,
        example=ranknet_example,
        right=[ranknet_lambdas],
        faulty=[padding_loses, scalar_upstream, long_lists_cut],
    ),
]
