"""Losses of generative models and of regression."""

import torch
import torch.nn.functional as F
from subject import Subject, seeded, wide


def min_snr(predicted, noise, alpha_bar, gamma=5.0):
    snr = alpha_bar.float() / (1 - alpha_bar.float())
    weights = snr.clamp(max=gamma) / snr
    losses = F.mse_loss(predicted.float(), noise.float(), reduction="none").mean(dim=(1, 2, 3))
    return (losses * weights).mean()


def snr_weights(alpha_bar, gamma):
    weights = gamma * (1 - wide(alpha_bar)) / wide(alpha_bar)
    return weights.masked_fill((weights < 0) | (weights > 1), 1)


def min_snr_one_sum(predicted, noise, alpha_bar, gamma=5.0):
    squares = (wide(predicted) - wide(noise)).square().flatten(1).sum(1)
    return (squares * snr_weights(alpha_bar, gamma)).sum() / predicted.numel()


def min_snr_narrow_accumulator(predicted, noise, alpha_bar, gamma=5.0):
    """Adds the blocks' sums in the input's dtype, which stalls in half precision on large latents."""
    squares = (wide(predicted) - wide(noise)).square().flatten(1)
    total = predicted.new_zeros(len(predicted))
    for block in squares.split(256, 1):
        total = total + block.sum(1).to(total.dtype)
    return (wide(total) * snr_weights(alpha_bar, gamma)).sum() / predicted.numel()


def min_snr_floored(predicted, noise, alpha_bar, gamma=5.0):
    """Floors the divisor at 1e-3, which takes weight from the noisiest timesteps."""
    snr = wide(alpha_bar) / (1 - wide(alpha_bar))
    squares = (wide(predicted) - wide(noise)).square().flatten(1).sum(1)
    return (squares * snr.clamp(max=gamma) / snr.clamp(min=1e-3)).sum() / predicted.numel()


@seeded
def latent_batch():
    noise = torch.randn(4, 4, 8, 8)
    return (noise + 0.4 * torch.randn_like(noise)).requires_grad_(), noise, torch.tensor([0.95, 0.62, 0.28, 0.04])


def masked_autoencoder(predicted, patches, mask, norm_pix=True):
    if norm_pix:
        patches = (patches - patches.mean(-1, keepdim=True)) / (patches.var(-1, keepdim=True) + 1e-6) ** 0.5
    return (((predicted - patches) ** 2).mean(-1) * mask).sum() / mask.sum()


def patch_errors(predicted, patches, norm_pix, epsilon_outside=False):
    patches = wide(patches)
    if norm_pix:
        patches = patches - patches.mean(-1, keepdim=True)
        variance = patches.square().sum(-1, keepdim=True) / (patches.shape[-1] - 1)
        patches = patches / (variance.sqrt() + 1e-6) if epsilon_outside else patches * (variance + 1e-6).rsqrt()
    return (wide(predicted) - patches).square().mean(-1)


def mae_gathered(predicted, patches, mask, norm_pix=True):
    hidden = mask != 0
    errors = patch_errors(predicted[hidden], patches[hidden], norm_pix)
    return ((errors * mask[hidden]).sum() / wide(mask).sum()).to(predicted.dtype)


def mae_mean_of_images(predicted, patches, mask, norm_pix=True):
    """Averages each image first, which is right only when all hide the same number of patches."""
    errors = patch_errors(predicted, patches, norm_pix)
    return ((errors * mask).sum(1) / wide(mask).sum(1).clamp(min=1)).mean().to(predicted.dtype)


def mae_epsilon_outside(predicted, patches, mask, norm_pix=True):
    """Adds epsilon to the deviation, not to the variance, which shows on nearly flat patches."""
    errors = patch_errors(predicted, patches, norm_pix, epsilon_outside=True)
    return ((errors * mask).sum() / wide(mask).sum()).to(predicted.dtype)


@seeded
def patch_batch():
    mask = (torch.rand(2, 16).argsort(1) < 12).float()
    return torch.randn(2, 16, 24, requires_grad=True), torch.randn(2, 16, 24), mask


def elbo(logits, pixels, mu, logvar, beta=1.0, free_bits=0.05):
    recon = F.binary_cross_entropy_with_logits(logits, pixels, reduction="sum") / len(logits)
    kl = (0.5 * (mu.pow(2) + logvar.exp() - 1 - logvar)).mean(0).clamp(min=free_bits).sum()
    return {"loss": recon + beta * kl, "recon": recon, "kl": kl}


def elbo_of(logits, pixels, kl, beta):
    scores, pixels = wide(logits), wide(pixels)
    recon = (pixels * F.softplus(-scores) + (1 - pixels) * F.softplus(scores)).sum() / len(logits)
    terms = {"loss": recon + beta * kl.sum(), "recon": recon, "kl": kl.sum()}
    return {name: term.to(logits.dtype) for name, term in terms.items()}


def kl_by_dimension(mu, logvar):
    return (wide(mu).square().sum(0) + (wide(logvar).expm1() - wide(logvar)).sum(0)) / (2 * len(mu))


def elbo_expm1(logits, pixels, mu, logvar, beta=1.0, free_bits=0.05):
    return elbo_of(logits, pixels, kl_by_dimension(mu, logvar).clamp(min=free_bits), beta)


def elbo_leaky_floor(logits, pixels, mu, logvar, beta=1.0, free_bits=0.05):
    """The gradient passes through the floor, so a collapsed dimension is still pushed down."""
    kl = kl_by_dimension(mu, logvar)
    return elbo_of(logits, pixels, kl + (kl.clamp(min=free_bits) - kl).detach(), beta)


def elbo_clamped_variance(logits, pixels, mu, logvar, beta=1.0, free_bits=0.05):
    """Keeps the clamp of the log-variance to [-30, 20] from the code that it was ported from."""
    return elbo_of(logits, pixels, kl_by_dimension(mu, logvar.clamp(-30, 20)).clamp(min=free_bits), beta)


@seeded
def vae_batch():
    mu, logvar = torch.randn(8, 6, requires_grad=True), (0.5 * torch.randn(8, 6) - 1).requires_grad_()
    return torch.randn(8, 49, requires_grad=True), torch.rand(8, 49), mu, logvar


def ordinal(logits, grades, reduction="mean"):
    levels = (grades[:, None] > torch.arange(logits.shape[1])).to(logits.dtype)
    losses = F.binary_cross_entropy_with_logits(logits, levels, reduction="none").sum(1)
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def ordinal_of(logits, grades, reduction, softplus):
    passed = torch.arange(logits.shape[1]) < grades[:, None]
    losses = softplus(torch.where(passed, -wide(logits), wide(logits))).sum(1)
    return (losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses).to(logits.dtype)


def ordinal_flipped(logits, grades, reduction="mean"):
    return ordinal_of(logits, grades, reduction, F.softplus)


def ordinal_dead_at_zero(logits, grades, reduction="mean"):
    """Builds softplus from relu and abs, so a head that starts at zero gets no gradient."""
    return ordinal_of(logits, grades, reduction, lambda scores: scores.relu() + (-scores.abs()).exp().log1p())


def ordinal_loses_top_grade(logits, grades, reduction="mean"):
    """Bounds the grades by the number of thresholds less one, so the rare top grade becomes the one below."""
    return ordinal_flipped(logits, grades.clamp(max=logits.shape[1] - 1), reduction)


@seeded
def grade_batch():
    logits = torch.randn(12, 1) + torch.tensor([0.5, -0.5, -1.5, -3.0])
    return logits.requires_grad_(), torch.tensor([0, 2, 0, 1, 0, 0, 3, 2, 0, 1, 2, 0])


SUBJECTS = [
    Subject(
        name="min_snr",
        reference=min_snr,
        example=latent_batch,
        right=[min_snr_one_sum],
        faulty=[min_snr_narrow_accumulator, min_snr_floored],
    ),
    Subject(
        name="masked_autoencoder",
        reference=masked_autoencoder,
        example=patch_batch,
        right=[mae_gathered],
        faulty=[mae_mean_of_images, mae_epsilon_outside],
    ),
    Subject(
        name="elbo",
        reference=elbo,
        example=vae_batch,
        right=[elbo_expm1],
        faulty=[elbo_leaky_floor, elbo_clamped_variance],
    ),
    Subject(
        name="ordinal",
        reference=ordinal,
        example=grade_batch,
        right=[ordinal_flipped],
        faulty=[ordinal_dead_at_zero, ordinal_loses_top_grade],
    ),
]
