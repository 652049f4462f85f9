"""A cross-entropy in Triton, checked against torch's. Without a GPU, it runs in Triton's interpreter.

python examples/triton_cross_entropy.py
"""

import os

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"

import triton  # noqa: E402
import triton.language as tl  # noqa: E402

import parity  # noqa: E402

BLOCK = 1024


@triton.jit
def load_block(row, start, classes, stride, BLOCK: tl.constexpr):
    columns = start + tl.arange(0, BLOCK)
    return tl.load(row + columns * stride, mask=columns < classes, other=-float("inf")).to(tl.float32)


@triton.jit
def forward_kernel(logits, labels, losses, peaks, totals, row_stride, stride, classes, ignored, BLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64)
    row, label = logits + index * row_stride, tl.load(labels + index)
    peak = -float("inf")
    for start in range(0, classes, BLOCK):
        peak = tl.maximum(peak, tl.max(load_block(row, start, classes, stride, BLOCK)))
    total = 0.0
    for start in range(0, classes, BLOCK):
        total += tl.sum(tl.exp(load_block(row, start, classes, stride, BLOCK) - peak))
    chosen = tl.load(row + label * stride, mask=(label >= 0) & (label < classes), other=float("nan")).to(tl.float32)
    tl.store(losses + index, tl.where(label == ignored, 0.0, peak - chosen + tl.log(total)))
    tl.store(peaks + index, peak)
    tl.store(totals + index, total)


@triton.jit
def backward_kernel(
    logits, labels, upstream, peaks, totals, gradient, row_stride, stride, classes, ignored, BLOCK: tl.constexpr
):
    index = tl.program_id(0).to(tl.int64)
    row, label = logits + index * row_stride, tl.load(labels + index)
    scale, peak, total = tl.load(upstream + index), tl.load(peaks + index), tl.load(totals + index)
    for start in range(0, classes, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        slope = tl.exp(load_block(row, start, classes, stride, BLOCK) - peak) / total - (columns == label)
        tl.store(
            gradient + index * classes + columns, tl.where(label == ignored, 0.0, scale * slope), columns < classes
        )


class RowLosses(torch.autograd.Function):
    @staticmethod
    def forward(context, logits, labels, ignored):
        rows, classes = logits.shape
        losses, peaks, totals = (logits.new_empty(rows, dtype=torch.float32) for _ in range(3))
        forward_kernel[(rows,)](logits, labels, losses, peaks, totals, *logits.stride(), classes, ignored, BLOCK)
        context.save_for_backward(logits, labels, peaks, totals)
        context.ignored = ignored
        return losses

    @staticmethod
    def backward(context, upstream):
        logits, labels, peaks, totals = context.saved_tensors
        rows, classes = logits.shape
        gradient = logits.new_empty(rows, classes)
        backward_kernel[(rows,)](
            logits,
            labels,
            upstream.contiguous(),
            peaks,
            totals,
            gradient,
            *logits.stride(),
            classes,
            context.ignored,
            BLOCK,
        )
        return gradient, None, None


def cross_entropy(logits, labels, ignore_index=-100, reduction="mean"):
    losses = RowLosses.apply(logits, labels.long().contiguous(), ignore_index)
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.sum() / (labels != ignore_index).sum()


LIMITS = {"ndim": 2, "dtype": ["float32", "bfloat16"], "without": "soft-targets", "device": DEVICE}

if __name__ == "__main__":
    result = parity.check(cross_entropy, like="torch.nn.functional.cross_entropy", **LIMITS)
    print(result)
    raise SystemExit(not result.ok)
