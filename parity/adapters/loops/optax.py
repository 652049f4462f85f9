"""A loop over optax's SGD, with `MultiSteps` to accumulate and `shard_map` for replicas."""

from ...model.case import Options, Spec
from ...model.loop import Loop
from ...model.versions import Versions
from ..base import Call, Lacks, Trainer, indented

EPOCH = """\
@jax.jit
def step(kernel, state, x, y):
    value, gradient = jax.value_and_grad(mean)(kernel, x, y)
    updates, state = optimizer.update(gradient, state)
    return value, optax.apply_updates(kernel, updates), state
x, y, state, running = np.asarray(prediction), np.asarray(target), optimizer.init(kernel), 0
for start in range(0, {rows}, {batch_size}):
    rows = slice(start, start + {batch_size})
    value, kernel, state = step(kernel, state, x[rows], y[rows])
    running += float(value) * len(x[rows]) / {rows}
return np.float32([running]), np.asarray(kernel)"""
SHARDING = """\
mesh = jax.sharding.Mesh(jax.devices('cpu')[:{replicas}], ['replicas'])
whole, split = jax.sharding.PartitionSpec(), jax.sharding.PartitionSpec('replicas')
mean = jax.shard_map(mean, mesh=mesh, in_specs=(whole, split, split), out_specs=whole)"""


class OptaxTrainer(Trainer):
    def stock(self, options: Options) -> Options:
        """optax's losses do not reduce, so the loop takes their mean."""
        return Options(options.form, target=options.target)

    def lacks(self, spec: Spec, versions: Versions) -> Lacks:
        loop = Loop.of(spec.options)
        plain = Loop(loop.batch_size, loop.rows, loop.rate, loop.replicas, loop.accumulate)
        yield loop != plain or spec.options.reduction != "mean", "this part of `fit`"
        yield loop.has_uneven_shards, "uneven shards"
        yield loop.replicas > 1 and versions.meet("jax<0.6.1"), "jax.shard_map"

    def body(self, spec: Spec, call: Call) -> list[str]:
        loop, ignore = Loop.of(spec.options), spec.options.ignore
        optimizer = f"optax.sgd({loop.rate})"
        if loop.accumulate > 1:
            optimizer = f"optax.MultiSteps({optimizer}, {loop.accumulate})"
        output = "x @ kernel[:-1] + kernel[-1]"
        if ignore is None:
            mean = [f"losses = {call.name}({output}, y)", "total, count = losses.sum(), losses.size"]
        else:
            mean = [
                f"kept = y != {ignore}",
                f"total, count = {call.name}({output}, y * kept).sum(where=kept), kept.sum()",
            ]
        mean += ["total, count = jax.lax.psum((total, count), 'replicas')"] * (loop.replicas > 1)
        return [
            f"optimizer = {optimizer}",
            "def mean(kernel, x, y):",
            *indented([*mean, "return total / count"]),
            *(SHARDING.format(**loop._asdict()).splitlines() if loop.replicas > 1 else ()),
            *EPOCH.format(**loop._asdict()).splitlines(),
        ]
