"""Conventions for batches that are split, among replicas or in time."""

from ...oracles.effect import Effect, Raises, ruling
from ..cause import K_JAX, K_TF, KERAS, OPTAX, TORCH, Remedy
from ..loops import PADDED_BATCH, UNEVEN_BATCH, in_keras, in_loop, in_torch, loop_convention, loop_example

THREE_AND_ONE = [[1], [1], [1], [5]]
# Before Keras 3.10, its own splitting raises before JAX can.
INDIVISIBLE = Raises(
    "IndivisibleError|ValueError|ZeroDivisionError", "should evenly divide|an equal division|division by zero"
)

CONVENTIONS = (
    loop_convention(
        "replicas-average-their-means",
        "Each replica takes the mean of its own shard, and those means count alike. So a row counts for more on a "
        "replica that has fewer rows, or more padding.",
        (K_TF, TORCH),
        in_loop(lambda loop, case: loop.replicas > 1 and case.options.mean),
        ruling(replicas="mean"),
        loop_example("cross_entropy", [0, 0, 1, -100], columns=2, ignore=-100, replicas=2),
        Remedy(
            TORCH,
            in_torch(
                "means = [torch.nn.functional.cross_entropy(output[rows], target[rows]) for rows in ([0, 1], [2, 3])]",
                "loss = reported = sum(means) / 2",
            ),
        ),
        advice="For the whole batch's mean, sum each shard's losses and divide by the mean count of all shards.",
    ),
    loop_convention(
        "replicas-average-their-sums",
        "`DistributedDataParallel` averages the replicas' gradients, so a summed loss is divided by their number.",
        (TORCH,),
        in_loop(lambda loop, case: loop.replicas > 1 and not case.options.mean),
        ruling(replicas="mean"),
        loop_example("mse", [[1], [1], [3], [3]], replicas=2, reduction="sum"),
        Remedy(TORCH, in_torch("loss = reported = ((output - target) ** 2).sum() / 2")),
    ),
    loop_convention(
        "replicas-need-even-shards",
        "`DataParallel` raises on a batch that the replicas do not divide evenly, as an epoch's last one may be.",
        (K_JAX,),
        in_loop(lambda loop, _: loop.has_uneven_shards),
        Effect(raises=INDIVISIBLE),
        UNEVEN_BATCH,
        Remedy(
            K_JAX,
            in_keras(
                "with keras.distribution.DataParallel(devices=jax.devices('cpu')[:2]).scope():",
                "    model = keras.Sequential([keras.Input(x.shape[1:]), layer])",
                "    model.compile(keras.optimizers.SGD(0.1), 'mse')",
                *(f"    {line}" for line in PADDED_BATCH),
            ),
        ),
        advice="Drop the last batch, or fill it with rows of weight 0.",
    ),
    loop_convention(
        "accumulation-averages-means",
        "Accumulation averages the micro-batches' gradients, which is a mean of means. So a row counts for more in a "
        "micro-batch that has fewer rows, or more padding.",
        (*KERAS, TORCH, OPTAX),
        in_loop(lambda loop, case: loop.accumulate > 1 and case.options.mean),
        ruling(micro_batches="mean"),
        loop_example("mse", THREE_AND_ONE, batch_size=3, accumulate=2),
        Remedy(
            TORCH,
            in_torch(
                "errors = (output - target) ** 2",
                "loss, reported = (errors[:3].mean() + errors[3:].mean()) / 2, errors.mean()",
            ),
        ),
        advice="For the whole update's mean, sum each micro-batch's losses and divide by the mean count of them all.",
    ),
    loop_convention(
        "accumulation-averages-sums",
        "`gradient_accumulation_steps` averages the gradients, so a summed loss is divided by the number of steps.",
        KERAS,
        in_loop(lambda loop, case: loop.accumulate > 1 and not case.options.mean),
        ruling(micro_batches="mean"),
        loop_example("mse", THREE_AND_ONE, batch_size=2, accumulate=2, reduction="sum"),
        Remedy(TORCH, in_torch("loss = reported = ((output - target) ** 2).sum() / 2")),
    ),
    loop_convention(
        "evaluate-averages-batches",
        "`evaluate` and `val_loss` report the mean of the batches' losses, weighted by their rows. With padding, or "
        "with a summed loss, that depends on the batch size.",
        KERAS,
        in_loop(lambda loop, _: loop.validate),
        ruling(evaluation="mean"),
        loop_example("mse", THREE_AND_ONE, batch_size=2, reduction="sum", validate=True, rate=0),
        Remedy(
            TORCH,
            "output = prediction @ kernel[:-1] + kernel[-1]\n"
            "sums = [((output - target)[rows] ** 2).sum() for rows in ([0, 1], [2, 3])]\n"
            "return (sum(sums) / 2).repeat(3), kernel",
        ),
        advice="For a figure that does not, evaluate all the rows as one batch.",
    ),
)
