"""Conventions of the Poisson loss."""

from ...model.case import Case
from ...oracles.effect import Effect
from ..cause import K_TF, KERAS, TORCH, Aspect, Quotation, Remedy, Suspect, convention, example
from .probabilities import least_probability

TORCH_EPS = 1e-8


def of_rates(case: Case) -> bool:
    return case.loss == "poisson" and case.options.form == "rates"


def without_eps(case: Case) -> bool:
    """Whether the loss takes the logarithm of a rate, and the call does not say what to add to it."""
    return of_rates(case) and case.options.get("eps") is None


CONVENTIONS = (
    convention(
        "poisson-adds-1e-8",
        "With `log_input=False`, `eps` adds 1e-8 to the rate inside the logarithm, so a rate of 0 has a finite loss.",
        (TORCH,),
        without_eps,
        Effect(case=lambda case: case.but(eps=TORCH_EPS)),
        example("poisson", [[0, 1e-8, 2]], [[1, 2, 3]], form="rates"),
        Remedy(K_TF, "keras.ops.mean(prediction - target * keras.ops.log(prediction + 1e-8))"),
        suspect=Suspect("adds 1e-8 to the rate inside the logarithm", Aspect.LOGARITHM),
        quotation=Quotation(
            "torch.nn.PoissonNLLLoss",
            "Small value to avoid evaluation of :math:`\\log(0)` when :attr:`log_input = False`. Default: 1e-8",
        ),
    ),
    convention(
        "poisson-adds-1e-7",
        "The Poisson loss adds 1e-7, as the dtype rounds it, to the rate inside the logarithm.",
        KERAS,
        without_eps,
        Effect(case=lambda case: case.but(eps=least_probability(case))),
        example("poisson", [[0, 1e-8, 2]], [[1, 2, 3]], form="rates"),
        Remedy(TORCH, "torch.nn.functional.poisson_nll_loss(prediction, target, log_input=False, eps=1e-7)"),
        suspect=Suspect("adds 1e-7 to the rate inside the logarithm", Aspect.LOGARITHM),
    ),
)
