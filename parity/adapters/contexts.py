"""The other ways in which training calls a loss. A kernel makes every call in all of them, and the suite a few."""

from typing import NamedTuple


class Context(NamedTuple):
    words: str  # for a finding's title
    backends: tuple[str, ...] = ("torch",)


ONE_GRADIENT = "one-gradient"  # only for a kernel whose stock loss has several gradients
CONTEXTS = {
    "no-gradient": Context("when no input requires a gradient", ("torch", "tensorflow", "jax")),
    "no_grad": Context("under torch.no_grad"),
    "inference_mode": Context("under torch.inference_mode"),
    "second-backward": Context("on a second backward pass", ("torch", "tensorflow")),
    "interleaved": Context("when it is called again before the backward pass"),
    "refilled": Context("when its input tensors held other numbers in an earlier call"),
    "eval": Context("after .eval()"),
    ONE_GRADIENT: Context("when only one input requires a gradient", ()),
}

IN_THE_SUITE = "batch"  # the family


def contexts_of(backend: str) -> list[str]:
    return [name for name, context in CONTEXTS.items() if backend in context.backends]
