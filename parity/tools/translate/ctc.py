"""CTC, for which each framework has its own order of axes and its own way to say where a sequence ends."""

from ...adapters.base import written
from ...errors import ParityError
from .writer import Writer, those_set

_OPTAX_LOG_ZERO = -100000


def ctc(code: Writer) -> str:
    meaning, ops, y = code.meaning, code.ops, code.y
    if code.option("log_zero", _OPTAX_LOG_ZERO):
        raise ParityError(f"cannot translate log_epsilon: {code.to}'s CTC has no such setting")
    frame_axis = 1 if meaning.options.form == "logits" else 0
    frames, labels = _lengths(code)
    if (blank := code.option("blank", 0)) == "-1":
        blank = code.let("blank", f"{code.x}.shape[-1] - 1")
    if code.to == "torch":
        scores = f"{ops.moved(code.x, frame_axis, 0)}.log_softmax(-1)"
        return code.reduced(code.torch_terms("ctc_loss", scores, y, frames, labels, blank=blank))
    scores = ops.moved(code.x, frame_axis, 1)
    padded = code.let("padded", f"{ops.call('arange', ops.length(y, 1))} >= {labels}[:, None]")
    target = code.let("classes", ops.call("where", padded, blank or 0, y))
    fits = ""
    if meaning.values.get("zero_infinity"):  # a target that does not fit need not be infinite here
        repeats = code.let("repeats", ops.count(f"({y}[:, 1:] == {y}[:, :-1]) & ~{padded}[:, 1:]", -1))
        fits = code.let("fits", f"{repeats} <= {ops.cast(f'{frames} - {labels}', 'float32')}")
    if code.to == "keras":
        fitting = ops.call("where", fits, labels, 0) if fits else labels
        terms = written("ops.ctc_loss", (target, scores, fitting, frames), those_set(mask_index=blank))
    else:
        ended = code.let("ended", f"jnp.arange({ops.length(code.x, frame_axis)}) >= {frames}[:, None]")
        arrays = scores, ops.cast(ended, "float32"), target, ops.cast(padded, "float32")
        terms = written("optax.ctc_loss", arrays, those_set(blank_id=blank))
    if fits:
        terms = ops.call("where", fits, code.let("terms", terms), 0.0)
    if meaning.framework == "torch" and meaning.options.reduction == "mean":
        terms = f"{code.let('by_sequence', terms)} / {ops.cast(ops.at_least(labels, 1), 'float32')}"
    return code.reduced(terms)


def _lengths(code: Writer) -> tuple[str, str]:
    """How many frames and how many labels each sequence has."""
    meaning, ops = code.meaning, code.ops
    if code.from_keras:  # every frame counts, and 0 pads the labels
        labels = code.let("target_lengths", ops.count(f"{code.y} != 0", -1))
        return code.let("input_lengths", ops.call("full_like", labels, ops.length(code.x, 1))), labels
    if meaning.framework != "optax":
        return meaning.code("input_lengths"), meaning.code("target_lengths")
    frames, labels = (
        code.let(
            f"{name}_lengths", ops.reduce("sum", ops.cast(f"{meaning.code(f'{name}_paddings')} == 0", "int32"), -1)
        )
        for name in ("input", "target")
    )
    return frames, labels
