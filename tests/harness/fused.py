"""Model-written fused linear cross-entropies in torch: right ones, and ones with a single fault."""

from functools import partial

import torch
import torch.nn.functional as F


def widened(tensor):
    return tensor if tensor is None else tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def reduced(losses, kept, reduction):
    losses = torch.where(kept, losses, 0)
    return losses if reduction == "none" else losses.sum() / (kept.sum() if reduction == "mean" else 1)


def over_rows(hidden, weight, labels, linear_bias=None, reduction="mean", ignore_index=-100, label_smoothing=0.0):
    """The logits are rounded to the inputs' dtype, and autograd adds up the chunks' gradients in it."""
    options = {"reduction": "none", "ignore_index": ignore_index, "label_smoothing": label_smoothing}
    step = max(4, len(hidden) // 16)
    chunks = zip(hidden.split(step), labels.split(step), strict=True)
    losses = [F.cross_entropy(widened(F.linear(rows, weight, linear_bias)), part, **options) for rows, part in chunks]
    return reduced(torch.cat(losses), labels != ignore_index, reduction)


def over_classes(hidden, weight, labels, reduction="mean", ignore_index=-100, label_smoothing=0.0, *, fault=""):
    """An online softmax of float32 logits. The label's logit is a dot product of its own."""
    hidden, weight, kept = widened(hidden), widened(weight), labels != ignore_index
    top, mass, logit_sum = hidden.new_full((len(hidden),), -torch.inf), 0, 0
    step = max(64, len(weight) // 8)
    for block in weight.split(step):
        logits = hidden @ block.T
        higher = torch.maximum(top, logits.detach().amax(-1))
        mass = mass * (1 if fault == "no rescaling" else (top - higher).exp())
        mass, top = mass + (logits - higher[:, None]).exp().sum(-1), higher
        logit_sum = logit_sum + logits.sum(-1)
    classes = len(weight) + (-len(weight) % step if fault == "smooths over padding" else 0)
    picked = (hidden * weight[labels * kept]).sum(-1)
    losses = top + mass.log() - (1 - label_smoothing) * picked - label_smoothing * logit_sum / classes
    return reduced(losses, kept, reduction)


class ByHand(torch.autograd.Function):
    """A sum's or a mean's gradients are worked out in the forward pass, chunk by chunk, in the inputs' dtype."""

    @staticmethod
    def forward(context, hidden, weight, bias, labels, reduction, ignore_index, fault):
        if fault == "assumes the strides of hidden":
            hidden = hidden.as_strided(hidden.shape, (hidden.shape[1], 1))
        if fault == "assumes the strides of the weight":
            weight = weight.as_strided(weight.shape, (weight.stride(0), 1))
        kept = labels != ignore_index
        context.inputs, context.fault = (hidden, weight, bias, labels * kept, kept), fault
        scale = 1 / max(int(kept.sum()), 1) if reduction == "mean" else 1
        losses, gradients = chunked(*context.inputs, widened(hidden.new_ones(len(hidden))) * scale, fault)
        context.gradients = None if reduction == "none" else gradients
        return reduced(losses, kept, reduction)

    @staticmethod
    def backward(context, upstream):
        fault = context.fault
        if context.gradients:
            for_hidden, for_weight, for_bias = (each * upstream for each in context.gradients)
            for_bias = context.gradients[2] if fault == "leaves the bias's gradient unscaled" else for_bias
        else:
            for_hidden, for_weight, for_bias = chunked(*context.inputs, upstream, fault)[1]
        for_bias = None if context.inputs[2] is None else for_bias * (fault != "has no gradient for the bias")
        for_weight = for_weight * (1.001 if fault == "scales the weight's gradient by 1.001" else 1)
        return for_hidden, for_weight, for_bias, None, None, None, None


def chunked(hidden, weight, bias, labels, kept, upstream, fault):
    losses, step = widened(hidden.new_zeros(len(hidden))), max(128, len(hidden) // 16)
    for_hidden, for_weight, for_bias = (hidden.new_zeros(shape) for shape in (hidden.shape, weight.shape, len(weight)))
    for start in range(0, len(hidden), step):
        rows = slice(start, start + step)
        log_p = widened(F.linear(hidden[rows], weight, bias)).log_softmax(-1)
        losses[rows] = -log_p.gather(1, labels[rows, None])[:, 0]
        local = log_p.exp() - F.one_hot(labels[rows], len(weight))
        slopes = (local * (upstream * kept)[rows, None]).to(hidden.dtype)
        for_hidden[rows], for_bias = slopes @ weight, for_bias + slopes.sum(0)
        if fault == "ignores the rows' upstream gradients for the weight":
            slopes = (local * (upstream.mean() * kept)[rows, None]).to(hidden.dtype)
        if fault == "takes the first row's upstream gradient for the weight":
            slopes = (local * (upstream[0] * kept)[rows, None]).to(hidden.dtype)
        if fault == "lets padding into the weight's gradient":
            slopes = (local * upstream[rows, None]).to(hidden.dtype)
        if fault != "drops the last chunk from the weight's gradient" or not start or start + step <= len(hidden):
            for_weight += slopes.T @ hidden[rows]
    return losses, (for_hidden, for_weight, for_bias)


def by_hand(hidden, weight, labels, linear_bias=None, reduction="mean", ignore_index=-100, *, fault=""):
    return ByHand.apply(hidden, weight, linear_bias, labels, reduction, ignore_index, fault)


def mean_of_means(hidden, weight, labels):
    chunks = zip(hidden.split(512), labels.split(512), strict=True)
    means = [F.cross_entropy(rows @ weight.T, part) for rows, part in chunks if (part != -100).any()]
    return torch.stack(means).mean() if means else F.cross_entropy(hidden @ weight.T, labels)


def drops_the_last_features(hidden, weight, labels):
    width = hidden.shape[1] // 32 * 32 or hidden.shape[1]
    return F.cross_entropy(hidden[:, :width] @ weight[:, :width].T, labels)


RIGHT = {kernel.__name__: kernel for kernel in (over_rows, over_classes, by_hand)}
MEAN = "reduction=mean,ignore=-100"
_BY_HAND = {
    "assumes the strides of hidden": "ordinary/logits,storage=padded:hidden",
    "assumes the strides of the weight": "ordinary/logits,storage=sliced:linear_weight",
    "leaves the bias's gradient unscaled": f"ordinary/logits,{MEAN},linear_bias",
    "has no gradient for the bias": "ordinary/logits,linear_bias",
    "scales the weight's gradient by 1.001": "ordinary/logits",
    "ignores the rows' upstream gradients for the weight": "ordinary/logits",
    "takes the first row's upstream gradient for the weight": "ordinary/logits",
    "lets padding into the weight's gradient": f"ordinary/logits,{MEAN}",
    "drops the last chunk from the weight's gradient": "heavy-4099/logits",
}
# Each with a family and options that show its fault.
FAULTY = {
    **{fault: (partial(by_hand, fault=fault), case) for fault, case in _BY_HAND.items()},
    "no rescaling": (partial(over_classes, fault="no rescaling"), "wide-259/logits"),
    "smooths over padding": (partial(over_classes, fault="smooths over padding"), "wide-259/logits,smoothing=0.1"),
    "takes the mean of its chunks' means": (mean_of_means, f"whole-chunks/logits,{MEAN}"),
    "drops the last features": (drops_the_last_features, f"features-65/logits,{MEAN}"),
}
