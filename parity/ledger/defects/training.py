"""Defects of Keras's training loop."""

from ...oracles.effect import Effect, Raises, ruling
from ..cause import K_TF, KERAS, Remedy
from ..loops import PADDED_BATCH, UNEVEN_BATCH, in_keras, in_loop, loop_defect, loop_example, mirrored

Y = [[1], [1], [3], [3]]
WITH_REPLICAS = in_loop(lambda loop, _: loop.replicas > 1)
EVALUATE_A_COPY = "Copy the weights to a model outside the strategy, and evaluate that."
# Before Keras 3.7, a traceback takes up the part of the message that is kept.
MERGE_IN_A_BRANCH = r"`merge_call` called while defining a new graph|_backend_apply_gradients.*\s+ops\.cond"

DEFECTS = (
    loop_defect(
        "replicas-do-not-share-gradients",
        "Under `MirroredStrategy`, each replica follows the gradient of its own rows alone. The model that is kept, "
        "and the loss that is reported, are the first replica's.",
        (K_TF,),
        WITH_REPLICAS,
        ruling(replicas="first"),
        loop_example("mse", Y, replicas=2),
        versions=("keras>=3,<3.5",),
        advice="Train on one device.",
    ),
    loop_defect(
        "replica-gradients-are-summed",
        "Under `MirroredStrategy`, each replica's mean loss is not divided by the number of replicas, so two replicas "
        "take a step twice as long as one does. A summed loss trains rightly, but is reported as the replicas' mean.",
        (K_TF,),
        WITH_REPLICAS,
        ruling(replicas="sum"),
        loop_example("mse", Y, replicas=2),
        Remedy(
            K_TF,
            in_keras(
                "is_summed = (3, 0) <= tuple(map(int, keras.__version__.split('.')[:2])) < (3, 8)",
                *mirrored("model.compile(keras.optimizers.SGD(0.1 / 2 if is_summed else 0.1), 'mse')"),
                "reported = model.fit(x, y, batch_size=4, verbose=0).history['loss']",
            ),
        ),
        versions=("keras>=3.5,<3.8",),
        advice="With SGD, divide the learning rate by the number of replicas.",
        link="https://github.com/keras-team/keras/pull/20609",
    ),
    loop_defect(
        "only-first-replica-is-reported",
        "Under `MirroredStrategy`, `fit` and `evaluate` report the loss of the first replica's rows alone.",
        (K_TF,),
        WITH_REPLICAS,
        ruling(reports="first"),
        loop_example("mse", Y, replicas=2, rate=0),
        versions=("keras>=3.5,<3.7",),
        advice=EVALUATE_A_COPY,
    ),
    loop_defect(
        "replicas-recount-earlier-batches",
        "Under `MirroredStrategy`, each replica adds the running total to the reported loss again. With two replicas "
        "every batch counts twice as much as the next, so `loss` and `val_loss` are ruled by the first few.",
        (K_TF,),
        in_loop(lambda loop, _: loop.replicas > 1 and len(loop.batches) > 1),
        ruling(reports="recounted"),
        loop_example("mse", Y, replicas=2, batch_size=2, rate=0),
        versions=("keras>=3.7,<3.10",),
        advice=EVALUATE_A_COPY,
    ),
    loop_defect(
        "overflow-on-another-replica-is-missed",
        "Under `MirroredStrategy`, `LossScaleOptimizer` looks for an overflow on the first replica alone. One on "
        "another replica is not skipped, and makes the weights infinite.",
        (K_TF,),
        in_loop(lambda loop, _: loop.replicas > 1 and loop.loss_scale),
        ruling(watches_first_replica=True),
        loop_example("mse", [[1], [2**20]], replicas=2, loss_scale=1024),
        Remedy(
            K_TF,
            in_keras(
                "class Scaler(keras.mixed_precision.LossScaleOptimizer):",
                "    def apply(self, gradients, variables=None):",
                "        shared = tf.distribute.get_replica_context().all_reduce('mean', list(gradients))",
                "        return super().apply(shared, variables)",
                "layer.dtype_policy = 'mixed_float16'",
                *mirrored("model.compile(Scaler(keras.optimizers.SGD(0.1), initial_scale=1024.0), 'mse')"),
                "reported = model.fit(x, y, shuffle=False, verbose=0).history['loss']",
                "reported.append(model.optimizer.dynamic_scale.numpy())",
            ),
        ),
        versions=("keras>=3.5",),
        advice="Average the gradients over the replicas before the optimizer's `apply` looks at them.",
    ),
    loop_defect(
        "uneven-replicas-raise",
        "Under `MirroredStrategy`, `fit` raises if the replicas do not divide the first batch evenly.",
        (K_TF,),
        in_loop(lambda loop, _: len(loop.batches[0]) % loop.replicas),
        Effect(raises=Raises("InvalidArgumentError", "AddN must have the same size and shape")),
        UNEVEN_BATCH,
        Remedy(K_TF, in_keras(*mirrored("model.compile(keras.optimizers.SGD(0.1), 'mse')"), *PADDED_BATCH)),
        versions=("keras>=3.5",),
        advice="Choose a batch size that is a multiple of the number of replicas.",
    ),
    loop_defect(
        "accumulation-on-replicas-raises",
        "Under `MirroredStrategy`, an optimizer with `gradient_accumulation_steps` raises.",
        (K_TF,),
        in_loop(lambda loop, _: loop.replicas > 1 and loop.accumulate > 1),
        Effect(raises=Raises("RuntimeError", MERGE_IN_A_BRANCH)),
        loop_example("mse", Y, replicas=2, batch_size=2, accumulate=2),
        Remedy(
            K_TF,
            in_keras(
                *mirrored("model.compile(keras.optimizers.SGD(0.1), 'mse')"),
                "reported = model.fit(x, y, batch_size=2 * 2, verbose=0).history['loss']",
            ),
        ),
        versions=("keras>=3.1",),
        advice="Use larger batches in place of accumulation.",
    ),
    loop_defect(
        "mask-multiplies-the-loss",
        "A masked step's loss is multiplied by 0, and not left out. If the padding makes it overflow, as "
        "`Masking(1e20)` does to a squared error, the batch's loss is NaN.",
        KERAS,
        in_loop(lambda loop, _: loop.mask == "layer"),
        ruling(multiplies_mask=True),
        loop_example(
            "mse",
            [[[1], [1e20]]],
            features=[[[1], [1e20]]],
            lengths=[1],
            layout="sequence",
            mask="layer",
            padding="huge",
        ),
        Remedy(
            K_TF,
            in_keras(
                "model = keras.Sequential([keras.Input(x.shape[1:]), keras.layers.Masking(1e20), layer])",
                "model.compile(keras.optimizers.SGD(0.1), 'mse')",
                "reported = model.fit(x, np.where(y == np.float32(1e20), 0, y), verbose=0).history['loss']",
            ),
        ),
        versions=("keras>=2.15",),
        advice="Pad the targets with zeros.",
    ),
    loop_defect(
        "ragged-batches-raise",
        "The losses raise on a `tf.RaggedTensor`, which those of Keras 2 take.",
        (K_TF,),
        in_loop(lambda loop, _: loop.mask == "ragged"),
        Effect(raises=Raises("ValueError", "'RaggedTensor' has no len|with mixed types|Index 1 is not uniform")),
        loop_example("cross_entropy", [[0, 1], [1, 0]], columns=2, lengths=[2, 1], layout="sequence", mask="ragged"),
        Remedy(
            K_TF,
            in_keras(
                "with tf.GradientTape() as tape:",
                "    labels, logits = (tf.RaggedTensor.from_tensor(each, lengths) for each in (y, layer(x)))",
                "    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)",
                "    reported = [loss(labels.flat_values, logits.flat_values)]",
                "keras.optimizers.SGD(0.1).apply_gradients(zip(tape.gradient(reported, layer.weights), layer.weights))",
            ),
        ),
        versions=("keras>=3",),
        advice="Give the loss the `flat_values` of both tensors.",
    ),
    loop_defect(
        "class-weight-on-sequences-raises",
        "`fit(class_weight=...)` raises on arrays of one-hot sequences. It takes the same targets from tf.data.",
        KERAS,
        in_loop(lambda loop, case: loop.class_weight and case.options.layout == "sequence" and not loop.dataset),
        Effect(raises=Raises("TypeError", "arrays can be converted to Python scalars")),
        loop_example(
            "categorical",
            [[[1, 0], [0, 1]]],
            columns=2,
            class_weight=[1, 3],
            form="logits",
            layout="sequence",
        ),
        Remedy(
            K_TF,
            in_keras(
                "model = keras.Sequential([keras.Input(x.shape[1:]), layer])",
                "model.compile(keras.optimizers.SGD(0.1), keras.losses.CategoricalCrossentropy(from_logits=True))",
                "by_step = np.asarray(class_weight)[y.argmax(-1)]",
                "reported = model.fit(x, y, sample_weight=by_step, verbose=0).history['loss']",
            ),
        ),
        versions=("keras>=3",),
        advice="Look up each step's weight, and pass those as `sample_weight`.",
    ),
)
