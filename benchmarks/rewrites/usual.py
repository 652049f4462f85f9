"""The tests that people usually give a rewrite, on the example alone. Each says whether the rewrite passes."""

import copy
import warnings

import torch


class Call:
    """A function and a fresh example, both in one dtype."""

    def __init__(self, function, example, dtype):
        is_module = isinstance(function, torch.nn.Module)
        self.function = copy.deepcopy(function).to(dtype) if is_module else function
        self.arguments = [
            each.detach().to(dtype).requires_grad_(each.requires_grad) if each.is_floating_point() else each
            for each in example
        ]
        parameters = self.function.parameters() if is_module else ()
        self.leaves = [each for each in (*self.arguments, *parameters) if each.requires_grad]

    def values(self):
        result = self.function(*self.arguments)
        if isinstance(result, dict):
            return tuple(result[key] for key in sorted(result))
        return tuple(result) if isinstance(result, tuple | list) else (result,)

    def outputs(self):
        values = self.values()
        sum(value.sum() for value in values).backward()
        return [*values, *(leaf.grad for leaf in self.leaves)]


def passes_assert_close(subject, function, dtype):
    expected = Call(subject.reference, subject.example(), dtype).outputs()
    try:
        torch.testing.assert_close(Call(function, subject.example(), dtype).outputs(), expected)
    except AssertionError, TypeError, RuntimeError:  # TypeError: a gradient is None
        return False
    return True


def passes_gradcheck(subject, function):
    """gradcheck nudges the leaves in place, so it reaches a module's parameters too."""
    call = Call(function, subject.example(), torch.float64)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.autograd.gradcheck(lambda *_: call.values(), call.leaves)
    except RuntimeError:
        return False
