"""Draws inputs that fit their roles."""

import math
import zlib
from collections.abc import Mapping

import numpy as np

from ....model.formats import Array
from .signature import Input, Signature, Sizes, resized

FAR_ID = 5000  # from which half precision cannot tell neighbours apart


class Draft:
    """Ordinary inputs, with nothing masked or padded, for a family to change."""

    def __init__(self, signature: Signature, sizes: Sizes, seed: str) -> None:
        self.signature, self.sizes = signature, sizes
        self.random = np.random.Generator(np.random.PCG64(zlib.crc32(seed.encode())))
        self.inputs = {each.name: self._ordinary(each) for each in signature.inputs}

    def noise(self, each: Input) -> Array:
        return self.random.standard_normal(each.shape(self.sizes))

    def shape(self, each: Input, latent: Array, scale: Array | float = 1) -> None:
        """Sets a continuous input from numbers that are about normal. A scale saturates one that is bounded."""
        self.inputs[each.name] = shaped(each, latent, scale)

    def put(self, each: Input, numbers: Array) -> None:
        """Sets a continuous input to the nearest numbers that its role allows."""
        self.inputs[each.name] = projected(each, np.broadcast_to(numbers, each.shape(self.sizes)).astype(float))

    def label(self, each: Input, labels: Array) -> None:
        """Sets labels, or a one-hot input from labels."""
        self.inputs[each.name] = one_hot(labels, self.classes(each), each.along) if each.role == "one-hot" else labels

    def classes(self, each: Input) -> int:
        return each.shape(self.sizes)[each.along] if each.role == "one-hot" else each.bound.size(self.sizes)

    def label_shape(self, each: Input) -> tuple[int, ...]:
        shape = each.shape(self.sizes)
        return tuple(np.delete(shape, each.along)) if each.role == "one-hot" else shape

    def _ordinary(self, each: Input) -> Array:
        shape, random = each.shape(self.sizes), self.random
        match each.role:
            case "mask":
                return np.full(shape, float(each.padding is None))  # one that is added to logits is 0
            case "binary":
                return random.integers(2, size=shape)
            case "signs":
                return 2 * random.integers(2, size=shape) - 1
            case "labels":
                return random.integers(max(self.classes(each), 1), size=shape)
            case "groups":
                return random.integers(max(math.prod(shape) // 3, 2), size=shape)
            case "one-hot":
                classes = self.classes(each)
                return one_hot(random.integers(classes, size=self.label_shape(each)), classes, each.along)
            case "lengths" | "size":
                return np.full(shape, each.bound.size(self.sizes))
            case "choices":
                return random.choice(choices(each), shape)
            case "fixed":
                return resized(each.example, shape)
        return shaped(each, self.noise(each))


def choices(each: Input) -> Array:
    """The example's numbers. If it has only one, the one below it too."""
    numbers = each.example[each.example != each.padding]
    return numbers if np.unique(numbers).size > 1 else numbers.max(initial=1) - np.arange(2)


def one_hot(labels: Array, classes: int, axis: int) -> Array:
    return np.moveaxis(labels[..., None] == np.arange(classes), -1, axis).astype(float)


@np.errstate(all="ignore")
def shaped(each: Input, latent: Array, scale: Array | float = 1) -> Array:
    match each.role:
        case "values":
            return np.asarray(each.centre + each.spread * scale * latent)
        case "positive" | "negative" | "boxes":
            return projected(each, each.level * scale * np.exp(np.clip(latent, -8, 8) / 2))
        case "fractions":
            return np.asarray(1 / (1 + np.exp(-1.5 * scale * latent)))
        case "probabilities":
            return np.exp(_log_softmax(scale * latent, each.over))
    return projected(each, scale * latent)


@np.errstate(all="ignore")
def projected(each: Input, numbers: Array) -> Array:
    axis = each.over
    match each.role:
        case "positive":
            return np.asarray(np.abs(numbers))
        case "negative":
            return np.asarray(-np.abs(numbers))
        case "fractions":
            return np.asarray(np.clip(numbers, 0, 1))
        case "probabilities":
            numbers = np.where(numbers.any(axis, keepdims=True), np.abs(numbers), 1)
            return numbers / numbers.sum(axis, keepdims=True)
        case "log-probabilities":
            return _log_softmax(numbers, axis)
        case "directions":
            numbers = np.where(numbers.any(axis, keepdims=True), numbers, 1)
            return numbers / np.sqrt(np.square(numbers).sum(axis, keepdims=True))
        case "boxes":
            corners = numbers[..., :2], numbers[..., 2:]
            return np.concatenate((np.minimum(*corners), np.maximum(*corners)), -1)
    return np.asarray(numbers)


def _log_softmax(logits: Array, axis: tuple[int, ...]) -> Array:
    shifted = logits - logits.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def valid(signature: Signature, sizes: Sizes, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Cropped inputs, made to fit their roles again."""
    fitted = {}
    for each in signature.inputs:
        array, bound = inputs[each.name], each.bound.size(sizes)
        if each.role == "labels":
            array = np.where(array == each.padding, array, np.minimum(array, bound - 1))
        elif each.role in ("lengths", "size"):
            array = np.minimum(array, bound)
        elif each.role == "one-hot":
            array = one_hot(array.argmax(each.along), array.shape[each.along], each.along)
        fitted[each.name] = projected(each, array)
    return fitted
