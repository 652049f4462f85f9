"""Losses of language models: next-token prediction, ORPO, the balance of experts and a linear-chain CRF."""

import torch
import torch.nn.functional as F
from subject import Subject, seeded, wide

IGNORED = -100


def causal_lm(logits, labels, smoothing=0.1):
    logits = logits[:, :-1].float()
    return F.cross_entropy(logits.reshape(-1, logits.size(-1)), labels[:, 1:].reshape(-1), label_smoothing=smoothing)


class SmoothedRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx, logits, labels, smoothing, classes):
        top = logits.amax(-1, keepdim=True)
        blocks = [(block - top).exp().sum(-1, keepdim=True) for block in logits.split(4096, -1)]
        surprise = sum(blocks).log() - (logits - top)
        ctx.save_for_backward(surprise, labels)
        ctx.smoothing, ctx.classes = smoothing, classes
        picked = surprise.gather(-1, labels[..., None])[..., 0]
        return (1 - smoothing) * picked + smoothing * (surprise / classes).sum(-1)

    @staticmethod
    def backward(ctx, upstream):
        surprise, labels = ctx.saved_tensors
        spread = ctx.smoothing / ctx.classes
        slope = (-surprise).exp() * (1 - ctx.smoothing + spread * surprise.size(-1)) - spread
        slope.scatter_add_(-1, labels[..., None], torch.full_like(slope[..., :1], ctx.smoothing - 1))
        return slope * upstream[..., None], None, None, None


def summed_rows(logits, labels, smoothing, classes=None):
    kept = labels != IGNORED
    return SmoothedRows.apply(wide(logits[kept]), labels[kept], smoothing, classes or logits.size(-1)).sum()


def targets(labels):
    return (labels[:, 1:] != IGNORED).sum()


def packed_lm(logits, labels, smoothing=0.1):
    return (summed_rows(logits[:, :-1], labels[:, 1:], smoothing) / targets(labels)).float()


def counts_before_shift(logits, labels, smoothing=0.1):
    """Counts the targets before the shift, so a label in the first position counts too."""
    return (summed_rows(logits[:, :-1], labels[:, 1:], smoothing) / (labels != IGNORED).sum()).float()


def smooths_padded_vocabulary(logits, labels, smoothing=0.1):
    """Divides the smoothing by the vocabulary's size rounded up to a multiple of 8."""
    classes = -(-logits.size(-1) // 8) * 8
    return (summed_rows(logits[:, :-1], labels[:, 1:], smoothing, classes) / targets(labels)).float()


def drops_token_zero(logits, labels, smoothing=0.1):
    """Tests `label > 0` for a real target, and so ignores token 0."""
    return packed_lm(logits, labels.where(labels > 0, IGNORED), smoothing)


def short_token_ids(logits, labels, smoothing=0.1):
    """Keeps the labels as int16, so those past 32,767 turn negative and are ignored."""
    labels = labels.short().long()
    return packed_lm(logits, labels.where(labels >= 0, IGNORED), smoothing)


@seeded
def prompts():
    labels = torch.randint(1, 32, (3, 7))
    labels[:, :2] = IGNORED
    return torch.randn(3, 7, 32, requires_grad=True), labels


def orpo(chosen, rejected, chosen_mask, rejected_mask, beta=0.1):
    """Takes the log-probability of each token, and gives the loss and the margins of reward."""
    good = (chosen.float() * chosen_mask).sum(-1) / chosen_mask.sum(-1)
    bad = (rejected.float() * rejected_mask).sum(-1) / rejected_mask.sum(-1)
    log_odds = (good - bad) - (torch.log1p(-good.exp()) - torch.log1p(-bad.exp()))
    return (-good - beta * F.logsigmoid(log_odds)).mean(), beta * (good - bad).detach()


def token_mean(logps, mask):
    return torch.einsum("bt,bt->b", logps.float(), mask.float()) / mask.sum(-1)


def odds_loss(good, bad, beta, rest=lambda logp: -logp.expm1(), penalty=F.softplus):
    against = (bad - rest(bad).log()) - (good - rest(good).log())
    return beta * penalty(against).mean() - good.mean(), beta * (good - bad).detach()


def orpo_by_expm1(chosen, rejected, chosen_mask, rejected_mask, beta=0.1):
    return odds_loss(token_mean(chosen, chosen_mask), token_mean(rejected, rejected_mask), beta)


def assumes_right_padding(chosen, rejected, chosen_mask, rejected_mask, beta=0.1):
    """Turns each mask into a length, which is wrong when a prompt or left padding is masked."""
    masks = [torch.arange(mask.size(1)) < mask.sum(-1, keepdim=True) for mask in (chosen_mask, rejected_mask)]
    return orpo_by_expm1(chosen, rejected, *masks, beta)


def guards_the_odds(chosen, rejected, chosen_mask, rejected_mask, beta=0.1):
    """Floors 1 - p at 1e-3, which cuts the gradient of a confident answer."""
    good, bad = token_mean(chosen, chosen_mask), token_mean(rejected, rejected_mask)
    return odds_loss(good, bad, beta, rest=lambda logp: (-logp.expm1()).clamp(min=1e-3))


def log_of_sigmoid(chosen, rejected, chosen_mask, rejected_mask, beta=0.1):
    """Takes the log of a sigmoid, which underflows when the rejected answer is far likelier."""
    good, bad = token_mean(chosen, chosen_mask), token_mean(rejected, rejected_mask)
    return odds_loss(good, bad, beta, penalty=lambda against: -(-against).sigmoid().log())


@seeded
def answers():
    logps = [(-3 * torch.rand(4, 6) - 0.05).requires_grad_() for _ in range(2)]
    return *logps, *(torch.arange(6) < torch.randint(2, 7, (4, 1)) for _ in range(2))


def load_balance(router_logits, mask, top_k=2):
    probs = router_logits.float().softmax(-1)
    routed = F.one_hot(probs.topk(top_k, -1).indices, probs.size(-1)).sum(-2).float()
    mask = mask[..., None].float()
    share, weight = (routed * mask).sum((0, 1)) / mask.sum(), (probs * mask).sum((0, 1)) / mask.sum()
    return probs.size(-1) * (share * weight).sum()


def histogram(probs, top_k):
    return probs.topk(top_k, -1).indices.flatten().bincount(minlength=probs.size(-1))


def counted_balance(router_logits, mask, top_k=2, count=histogram):
    probs = router_logits[mask.bool()].float().softmax(-1)
    return (probs @ (count(probs, top_k).float() / len(probs))).mean() * probs.size(-1)


def routes_by_threshold(router_logits, mask, top_k=2):
    """Routes to every expert at or above the k-th score, so a tie routes to too many."""
    return counted_balance(router_logits, mask, top_k, lambda p, k: (p >= p.topk(k, -1).values[:, -1:]).sum(0))


def short_histogram(router_logits, mask, top_k=2):
    """Leaves out `minlength`, and so breaks when the last expert gets no token."""
    return counted_balance(router_logits, mask, top_k, lambda p, k: p.topk(k, -1).indices.flatten().bincount())


def counts_in_input_dtype(router_logits, mask, top_k=2):
    """Counts tokens one by one in the logits' dtype, and bfloat16 stops counting at 256."""
    limit = int(2 / torch.finfo(router_logits.dtype).eps)
    return counted_balance(router_logits, mask, top_k, lambda p, k: histogram(p, k).clamp(max=limit))


@seeded
def routing():
    return torch.randn(3, 10, 4, requires_grad=True), (torch.arange(10) < torch.tensor([[10], [7], [4]])).long()


class Crf(torch.nn.Module):
    def __init__(self, tags=5):
        super().__init__()
        generator = torch.Generator().manual_seed(1)
        self.transitions = torch.nn.Parameter(torch.randn(tags, tags, generator=generator))
        self.end = torch.nn.Parameter(torch.randn(tags, generator=generator))

    def forward(self, emissions, tags, lengths):
        emissions, transitions, end = emissions.float(), self.transitions.float(), self.end.float()
        losses = []
        for scores, path, length in zip(emissions, tags, lengths.tolist(), strict=True):
            scores, path = scores[:length], path[:length]
            alpha = scores[0]
            for step in scores[1:]:
                alpha = (alpha[:, None] + transitions).logsumexp(0) + step
            gold = scores.gather(1, path[:, None]).sum() + transitions[path[:-1], path[1:]].sum() + end[path[-1]]
            losses.append((alpha + end).logsumexp(0) - gold)
        return torch.stack(losses).mean()


class BackwardCrf(Crf):
    """The backward recursion, on the whole batch at once."""

    def step(self, ahead, transitions):
        return (transitions + ahead[:, None]).logsumexp(-1)

    def moves(self, path, live):
        return live[:, 1:]

    def forward(self, emissions, tags, lengths):
        transitions, end = self.transitions.float(), self.end.float()
        live = torch.arange(tags.size(1)) < lengths[:, None]
        scores, path = emissions.float().where(live[..., None], 0), tags.where(live, 0) % len(end)
        beta = end.expand(len(tags), -1)
        for time in range(tags.size(1) - 1, 0, -1):
            beta = self.step(beta + scores[:, time], transitions).where(live[:, time, None], beta)
        gold = scores.gather(2, path[..., None]).sum((1, 2)) + end[path.gather(1, live.sum(1, keepdim=True) - 1)[:, 0]]
        gold = gold + transitions[path[:, :-1], path[:, 1:]].where(self.moves(path, live), 0).sum(1)
        return ((beta + scores[:, 0]).logsumexp(-1) - gold).mean()


class UnscaledCrf(BackwardCrf):
    """Multiplies probabilities without rescaling them, which overflows on a long sequence."""

    def step(self, ahead, transitions):
        return (ahead.exp() @ transitions.exp().T).log()


class MoveIntoPaddingCrf(BackwardCrf):
    """Masks a transition by its source, so a short sequence pays for a move into its padding."""

    def moves(self, path, live):
        return live[:, :-1]


@seeded
def sentences():
    return torch.randn(3, 6, 5, requires_grad=True), torch.randint(5, (3, 6)), torch.tensor([6, 6, 6])


SUBJECTS = [
    Subject(
        name="causal_lm",
        reference=causal_lm,
        example=prompts,
        right=[packed_lm],
        faulty=[counts_before_shift, smooths_padded_vocabulary, drops_token_zero, short_token_ids],
    ),
    Subject(
        name="orpo",
        reference=orpo,
        example=answers,
        right=[orpo_by_expm1],
        faulty=[assumes_right_padding, guards_the_odds, log_of_sigmoid],
    ),
    Subject(
        name="load_balance",
        reference=load_balance,
        example=routing,
        right=[counted_balance],
        faulty=[routes_by_threshold, short_histogram, counts_in_input_dtype],
    ),
    Subject(
        name="crf",
        reference=Crf(),
        example=sentences,
        right=[BackwardCrf()],
        faulty=[UnscaledCrf(), MoveIntoPaddingCrf()],
    ),
]
