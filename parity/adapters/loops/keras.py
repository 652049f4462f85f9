"""`fit` and `evaluate` on a Keras model."""

from ...model.case import Spec
from ...model.loop import GROWTH_STEPS, PADDINGS, SECOND_WEIGHT, Loop
from ...model.versions import Versions
from ..base import Call, Lacks, Trainer, given, indented, written

# A ragged batch goes from the model to the loss, since Keras 3's layers do not take one.
RAGGED = """\
running = 0
for start in range(0, {rows}, {batch_size}):
    batch = slice(start, start + {batch_size})
    with tf.GradientTape() as tape:
        output = tf.RaggedTensor.from_tensor(model(x[batch]), lengths[batch])
        value = model.loss(tf.RaggedTensor.from_tensor(y[batch], lengths[batch]), output)
    model.optimizer.apply_gradients(zip(tape.gradient(value, model.weights), model.weights))
    running += float(value) * len(x[batch]) / {rows}
reported = [running]"""
# Keras 2 has the second name.
SCALE = "getattr(optimizer, 'dynamic_scale' if hasattr(optimizer, 'dynamic_scale') else 'loss_scale').numpy()"


class KerasTrainer(Trainer):
    def __init__(self, backend: str) -> None:
        self.backend = backend

    def lacks(self, spec: Spec, versions: Versions) -> Lacks:
        loop = Loop.of(spec.options)
        yield loop.replicas > 1 and self.backend == "torch", "replicas within one process"
        yield loop.mask == "ragged" and self.backend != "tensorflow", "ragged tensors"
        yield loop.dataset and self.backend != "tensorflow", "tf.data"
        yield loop.gaps and versions.meet("keras<3"), "class weights that leave a class out"
        yield loop.accumulate > 1 and versions.meet("keras<3.1"), "gradient accumulation"

    def body(self, spec: Spec, call: Call) -> list[str]:
        loop = Loop.of(spec.options)
        making = [*_model(loop), *_compiling(loop, written(call.name, (), call.construct or {}))]
        fitting = RAGGED.format(**loop._asdict()).splitlines() if loop.mask == "ragged" else _fitting(loop)
        lines = [*making, *fitting]
        if loop.replicas > 1 and self.backend == "jax":
            parallel = f"keras.distribution.DataParallel(devices=jax.devices('cpu')[:{loop.replicas}])"
            lines = [f"with {parallel}.scope():", *indented(lines)]
        elif loop.replicas > 1:
            devices = [f"CPU:{number}" for number in range(loop.replicas)]
            # The default on CPUs keeps its collectives' shapes for the life of the process, and so serves one model.
            strategy = f"tf.distribute.MirroredStrategy({devices}, tf.distribute.ReductionToOneDevice())"
            lines = [f"with {strategy}.scope():", *indented(making), *fitting]
        targets = _by_output(loop, "np.asarray(target)", "np.asarray(second_target)")
        kernels = "np.hstack([np.vstack(layer.get_weights()) for layer in layers])"
        return [f"x, y = np.asarray(prediction), {targets}", *lines, f"return np.float32(reported), {kernels}"]


def _by_output(loop: Loop, first: str, second: str) -> str:
    """The names are not in alphabetical order."""
    listed = f"[{first}, {second}]"
    return {"": first, "list": listed, "named": listed, "dict": f"{{'main': {first}, 'extra': {second}}}"}[loop.outputs]


def _model(loop: Loop) -> list[str]:
    lines, features = ["features = keras.Input(x.shape[1:])"], "features"
    if loop.mask == "layer":
        lines.append(f"masked = keras.layers.Masking({PADDINGS[loop.padding]})(features)")
        features = "masked"
    policy = given(dtype=bool(loop.loss_scale) and "'mixed_float16'")
    kernels = {"main": "kernel", "extra": "second_kernel"} if loop.outputs else {"main": "kernel"}
    dense = [written("keras.layers.Dense", ("kernel.shape[1]",), {"name": repr(name)} | policy) for name in kernels]
    outputs = _by_output(loop, f"layers[0]({features})", f"layers[1]({features})")
    if loop.loss_scale:  # as the guide to mixed precision advises
        outputs = f"keras.layers.Activation('linear', dtype='float32')({outputs})"
    lines += [f"layers = [{', '.join(dense)}]", f"model = keras.Model(features, {outputs})"]
    for number, kernel in enumerate(kernels.values()):
        lines.append(f"layers[{number}].set_weights([np.asarray({kernel})[:-1], np.asarray({kernel})[-1]])")
    return lines


def _compiling(loop: Loop, loss: str) -> list[str]:
    accumulation = given(gradient_accumulation_steps=loop.accumulate > 1 and loop.accumulate)
    optimizer = written("keras.optimizers.SGD", (str(float(loop.rate)),), accumulation)
    if loop.loss_scale:
        scaling = given(initial_scale=float(loop.loss_scale), dynamic_growth_steps=GROWTH_STEPS)
        optimizer = written("keras.mixed_precision.LossScaleOptimizer", (optimizer,), scaling)
    weights = _by_output(loop, str(loop.loss_weight), str(SECOND_WEIGHT))
    losses = _by_output(loop, loss, loss)
    if loop.outputs == "named":  # in another order than the outputs
        losses, weights = (
            f"{{'extra': {loss}, 'main': {loss}}}",
            str({"extra": SECOND_WEIGHT, "main": loop.loss_weight}),
        )
    keywords = given(loss=losses, loss_weights=weights != "1.0" and weights)
    return [f"optimizer = {optimizer}", written("model.compile", ("optimizer",), keywords)]


def _fitting(loop: Loop) -> list[str]:
    weights = _by_output(loop, "np.asarray(sample_weight)", "np.asarray(sample_weight)")
    data = f"(x, y, {weights})" if loop.sample_weight else "(x, y)"
    fed = given(x="x", y="y", sample_weight=loop.sample_weight and weights, batch_size=loop.batch_size)
    lines = []
    if loop.dataset:
        lines.append(f"data = tf.data.Dataset.from_tensor_slices({data}).batch({loop.batch_size})")
        data, fed = "data", {"x": "data"}
    by_class = "dict(enumerate(np.asarray(class_weight).tolist()))"
    by_class = f"{{label: each for label, each in {by_class}.items() if each != 1}}" if loop.gaps else by_class
    training = given(
        class_weight=loop.class_weight and by_class,
        validation_data=loop.validate and data,
        shuffle="False",
        verbose=0,
    )
    lines += [f"history = {written('model.fit', (), fed | training)}.history", "reported = history['loss']"]
    if loop.validate:
        evaluated = written("model.evaluate", (), fed | given(verbose=0, return_dict=True))
        lines.append(f"reported += [*history['val_loss'], {evaluated}['loss']]")
    return lines + [f"reported.append({SCALE})"] * bool(loop.loss_scale)
