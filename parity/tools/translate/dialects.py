"""How each target spells plain operations. Parentheses are added freely, and `Writer` drops the needless ones."""

from ...adapters.base import written


class Dialect:
    module: str  # of the functions that have the same name and arguments in all three
    activations: str
    imports: dict[str, str]  # by the name that they bind

    def call(self, function: str, *arguments: object, **keywords: object) -> str:
        named = {keyword: str(value) for keyword, value in keywords.items()}
        return written(f"{self.module}.{function}", tuple(map(str, arguments)), named)

    def reduce(self, function: str, operand: str, axis: object = None, keepdims: bool = False) -> str:
        """`function` is sum, mean or amax."""
        return written(f"({operand}).{function}", () if axis is None else (str(axis),), self._keeping(keepdims))

    def _keeping(self, keepdims: bool) -> dict[str, str]:
        return {"keepdims": "True"} if keepdims else {}

    def at_least(self, operand: str, least: object) -> str:
        return self.call("maximum", operand, least)

    def relu(self, operand: str) -> str:
        return f"{self.activations}.relu({operand})"

    def sigmoid(self, operand: str) -> str:
        return f"{self.activations}.sigmoid({operand})"

    def log_sigmoid(self, operand: str) -> str:
        return f"{self.activations}.log_sigmoid({operand})"

    def one_hot(self, labels: str, classes: str) -> str:
        return f"{self.activations}.one_hot({labels}, {classes})"

    def cast(self, operand: str, dtype: str) -> str:
        return f"({operand}).astype({dtype!r})"

    def count(self, mask: str, axis: int | None = None) -> str:
        return self.reduce("sum", mask, axis)

    def length(self, operand: str, axis: int) -> str:
        return f"{operand}.shape[{axis}]"

    def moved(self, operand: str, axis: int, to: int) -> str:
        return operand if axis == to else self.call("moveaxis", operand, axis, to)


class Torch(Dialect):
    module, activations = "torch", "F"
    imports = {"torch": "import torch", "F": "import torch.nn.functional as F"}

    def _keeping(self, keepdims: bool) -> dict[str, str]:
        return {"keepdim": "True"} if keepdims else {}

    def at_least(self, operand: str, least: object) -> str:
        return f"({operand}).clamp(min={least})"

    def sigmoid(self, operand: str) -> str:
        return self.call("sigmoid", operand)

    def log_sigmoid(self, operand: str) -> str:
        return f"F.logsigmoid({operand})"

    def cast(self, operand: str, dtype: str) -> str:
        return f"({operand}).to(torch.{dtype})"


class Keras(Dialect):
    module = activations = "ops"
    imports = {"keras": "import keras", "ops": "from keras import ops"}

    def reduce(self, function: str, operand: str, axis: object = None, keepdims: bool = False) -> str:
        return written(f"ops.{function}", (operand,) if axis is None else (operand, str(axis)), self._keeping(keepdims))

    def cast(self, operand: str, dtype: str) -> str:
        return f"ops.cast({operand}, {dtype!r})"

    def count(self, mask: str, axis: int | None = None) -> str:
        return self.reduce("sum", self.cast(mask, "float32"), axis)

    def length(self, operand: str, axis: int) -> str:
        return f"ops.shape({operand})[{axis}]"


class Jax(Dialect):
    module, activations = "jnp", "jax.nn"
    imports = {"jax": "import jax", "jnp": "import jax.numpy as jnp", "optax": "import optax"}

    def reduce(self, function: str, operand: str, axis: object = None, keepdims: bool = False) -> str:
        return super().reduce("max" if function == "amax" else function, operand, axis, keepdims)


DIALECTS = {"torch": Torch(), "keras": Keras(), "optax": Jax()}
