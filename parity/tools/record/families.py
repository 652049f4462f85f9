"""The families of inputs that a recorded call can meet."""

from ...cases.draft import FAMILIES, VALUES
from ...cases.job_families import ACTIVATED_ON_TENSORFLOW, is_of_job
from ...cases.user_fixtures import MASK
from ...losses import LOSSES
from ...model.case import MASK as MASKED
from ...model.case import Options, has_labels
from .job import Array
from .matching import Match

# Any training may come to these. Each applies only to the losses and options that it makes sense for.
USUAL = (
    "ordinary",
    "confident",
    "saturated",
    "zeros",
    "ties",
    "small",
    "kinks",
    "matching",
    "certain",
    "certain-and-right",
    "almost-certain",
    "unnormalised",
    "unnormalised-targets",
    "none-ignored",
    "all-ignored",
    "mixed-rows",
    "spiked",
    "unit-upstream",
    "tiny-upstream",
)
OF_SEQUENCES = ("repeated-labels", "just-fitting", "not-fitting", "empty-targets", "uneven-lengths", "negative-padding")
GUESSED = ("extreme", "large-errors", "masked-lowest", "masked")  # without a range, nothing rules these out
NEAR = 4  # a job is taken to come to this many times the magnitudes that were recorded
_REACHES = {"extreme": 100, "mixed-scales": 150, "large-errors": 300}
_NONFINITE = {"-inf": ("masked",), "inf": ("plus-inf", "junk-ignored"), "nan": ("nan", "junk-ignored")}
_FAR_WEIGHT = 1e3


def families_of(found: Match, options: Options) -> list[str]:
    names = [*USUAL, *_by_magnitude(found)]
    names += [name for kind in found.prediction.nonfinite for name in _NONFINITE[kind]]
    names += _of_weights(found.arrays["weight"]) if "weight" in found.arrays and options.typed != MASKED else []
    names += ["masked-upstream"] * (options.reduction == "none")
    names += ["transposed", "sliced"] * any(array.strided for array in found.arrays.values())
    if not found.prediction.range:
        takes_a_mask = has_labels(found.loss, options) and not options.smoothing
        names += [name for name in GUESSED if name != "masked" or takes_a_mask]
    names += _of_sequences(found, options) if LOSSES[found.loss].has_frames else []
    if options.activation != "none" and found.adapter.backend != "tensorflow":
        names = [name for name in names if name not in ACTIVATED_ON_TENSORFLOW]
    names += ["huge-upstream"] * (found.dtype == "float16")  # as loss scaling gives
    return list(dict.fromkeys(names))


def guessed(found: Match) -> list[str]:
    """Those of its families of which the recording could not tell whether the job meets them."""
    named = [name for kind in found.prediction.nonfinite for name in _NONFINITE[kind]]
    return [name for name in GUESSED if not found.prediction.range and name not in named]


def _by_magnitude(found: Match) -> list[str]:
    """A classifier's very low logits are a mask, and say nothing of the size of the others."""
    has_values = LOSSES[found.loss].target == VALUES
    arrays = [found.arrays[name] for name in LOSSES[found.loss].inputs] if has_values else [found.prediction]
    ends = [end for array in arrays for end in array.range or ()]
    masks = [end for end in ends if end <= MASK and not has_values]
    reach = NEAR * max((abs(end) for end in ends if end not in masks), default=0)
    offsets = [name for name in FAMILIES if name.startswith("offset") and not is_of_job(name)]
    reaches = _REACHES | {name: FAMILIES[name].reach for name in offsets}
    return [name for name in reaches if reaches[name] <= reach] + ["masked-lowest", "extreme"] * bool(masks)


def _of_sequences(found: Match, options: Options) -> list[str]:
    """Any target fits into twice as many frames."""
    target, lengths = found.arrays["target"], found.arrays.get("input_lengths")
    frames = (found.prediction.smallest or found.prediction.shape)[found.axes.index("frames")]
    shortest = (
        frames if found.adapter.name.startswith("keras") else lengths.range[0] if lengths and lengths.range else 0
    )
    meets = {
        "not-fitting": options.get("zero_infinity") or not 0 < 2 * target.shape[-1] <= shortest,
        "negative-padding": target.range and target.range[0] < 0,
    }
    return [name for name in OF_SEQUENCES if meets.get(name, True)]


def _of_weights(weight: Array) -> list[str]:
    """Weights whose values were traced may be a mask."""
    low, high = weight.range or (0, 1)
    meets = {"zero-weights": low <= 0, "tiny-weights": 0 < high < 1 / _FAR_WEIGHT, "huge-weights": high > _FAR_WEIGHT}
    return ["some-zero-weights"] * meets["zero-weights"] + [name for name in meets if meets[name]]
