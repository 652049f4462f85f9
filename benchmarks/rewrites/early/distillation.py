"""Losses between a student and a teacher: the generalised Jensen-Shannon divergence, and distillation."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from subject import Subject, seeded, wide

BETA = 0.3


def jsd(student, teacher, beta=0.5):
    log_q, log_p = F.log_softmax(student, dim=-1), F.log_softmax(teacher, dim=-1)
    log_m = torch.logsumexp(torch.stack([log_q + math.log(1 - beta), log_p + math.log(beta)]), dim=0)
    from_teacher = F.kl_div(log_m, log_p, reduction="batchmean", log_target=True)
    from_student = F.kl_div(log_m, log_q, reduction="batchmean", log_target=True)
    return beta * from_teacher + (1 - beta) * from_student


@seeded
def jsd_example():
    return torch.randn(5, 11, requires_grad=True), torch.randn(5, 11)


def log_mixture(log_q, log_p, beta):
    return torch.logaddexp(log_q + math.log1p(-beta), log_p + math.log(beta))


class FusedJsd(torch.autograd.Function):
    """Works out the student's gradient in the forward pass. The teacher is frozen."""

    @staticmethod
    def forward(ctx, student, teacher, beta, mixture, columns):
        log_q, log_p = wide(student).log_softmax(-1), wide(teacher).log_softmax(-1)
        log_m = mixture(log_q, log_p, beta)
        of_student = (1 - beta) * log_q.exp() * (log_q - log_m)
        terms = of_student + beta * log_p.exp() * (log_p - log_m)
        ctx.save_for_backward((of_student - log_q.exp() * of_student.sum(-1, keepdim=True)) / len(student))
        return (terms[..., :columns].sum() / len(student)).to(student.dtype)

    @staticmethod
    def backward(ctx, upstream):
        return ctx.saved_tensors[0] * upstream, None, None, None, None


def jsd_fused(student, teacher, beta=0.5):
    return FusedJsd.apply(student, teacher, beta, log_mixture, None)


def jsd_mixes_probabilities(student, teacher, beta=0.5):
    """It mixes probabilities, whose logarithm is infinite where both models rule a token out."""

    def mixture(log_q, log_p, beta):
        return torch.lerp(log_q.exp(), log_p.exp(), beta).log()

    return FusedJsd.apply(student, teacher, beta, mixture, None)


def jsd_drops_last_block(student, teacher, beta=0.5):
    """The number of blocks is rounded down, so the value misses the end of a vocabulary of more than 128."""
    block = min(128, student.shape[-1])
    return FusedJsd.apply(student, teacher, beta, log_mixture, student.shape[-1] // block * block)


def distillation(student, teacher, labels, temperature=2.0, alpha=0.25):
    student, teacher = student.float(), teacher.float()
    targets = F.softmax(teacher / temperature, dim=-1)
    soft = F.kl_div(F.log_softmax(student / temperature, dim=-1), targets, reduction="batchmean")
    return alpha * F.cross_entropy(student, labels) + (1 - alpha) * temperature**2 * soft


@seeded
def distillation_example():
    return torch.randn(8, 10, requires_grad=True), 2 * torch.randn(8, 10), torch.randint(10, (8,))


def divergences(student, teacher, entropy=torch.special.entr):
    """The cross-entropy less the teacher's entropy, for each chunk of 32 rows."""
    for ours, theirs in zip(student.split(32), teacher.split(32), strict=True):
        targets = (theirs.float() / 2).softmax(-1)
        yield (-targets * (ours.float() / 2).log_softmax(-1) - entropy(targets)).sum(-1)


def with_hard_term(soft, student, labels):
    return 0.25 * F.cross_entropy(student.float(), labels) + 0.75 * 4 * soft


def distillation_chunked(student, teacher, labels):
    return with_hard_term(torch.cat(list(divergences(student, teacher))).mean(), student, labels)


def distillation_mean_of_means(student, teacher, labels):
    """It averages the chunks' means, so the rows of a short last chunk count for more."""
    means = [chunk.mean() for chunk in divergences(student, teacher)]
    return with_hard_term(torch.stack(means).mean(), student, labels)


def distillation_zero_log_zero(student, teacher, labels):
    """A teacher's probability of 0 makes its entropy NaN."""
    chunks = divergences(student, teacher, entropy=lambda p: -p * p.log())
    return with_hard_term(torch.cat(list(chunks)).mean(), student, labels)


SUBJECTS = [
    Subject(
        name="jsd",
        reference=partial(jsd, beta=BETA),
        example=jsd_example,
        right=[partial(jsd_fused, beta=BETA)],
        faulty=[partial(jsd_mixes_probabilities, beta=BETA), partial(jsd_drops_last_block, beta=BETA)],
    ),
    Subject(
        name="distillation",
        reference=distillation,
        example=distillation_example,
        right=[distillation_chunked],
        faulty=[distillation_mean_of_means, distillation_zero_log_zero],
    ),
]
