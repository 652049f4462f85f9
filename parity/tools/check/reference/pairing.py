"""Works out all that a check needs to know, before any trial is judged."""

from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from ....errors import ParityError
from ....model.formats import FORMATS
from ....worker.outputs import OTHER_INPUTS
from ....worker.paired.order import FUNCTION, REFERENCE
from ....worker.wire import BREAKDOWNS
from . import axes, loading, roles, trials
from .asked import Asked
from .loading import Loaded, told_error
from .oracle import Oracle
from .precision import exact_side, precision_of
from .sides import Call
from .signature import Signature
from .trials import LARGEST, STRIDES, Maker, Way

USUAL_DTYPES = ("float32", "bfloat16")
PADDING = "padding"


@dataclass
class Pairing:
    asked: Asked
    loaded: Loaded
    oracle: Oracle
    makers: list[Maker]  # for each dtype, the usual one first
    left_out: list[str] = field(default_factory=list)
    derivative: str = ""  # the kind that it is for, beyond the usual gradients
    moves_other_inputs: bool = False  # whether they have tangents too

    @property
    def kinds(self) -> str | list[str]:
        """What `derivative` must say for a check to get to it."""
        return [OTHER_INPUTS, self.derivative] if self.moves_other_inputs else self.derivative

    @property
    def signature(self) -> Signature:
        return self.oracle.signature

    @property
    def compiles(self) -> bool:
        """Whether each new shape costs a compilation."""
        sides = (self.loaded.function, self.loaded.reference)
        return self.asked.mode != "eager" or any(side.order.framework == "jax" for side in sides)


def paired(loaded: Loaded, asked: Asked) -> Pairing:
    left_out: list[str] = []
    signature = _without_unwanted_padding(_signature(loaded, asked), loaded, asked, left_out)
    constants = list(dict.fromkeys([*loaded.told.numbers[REFERENCE], *loaded.told.numbers[FUNCTION]]))
    ways = [way for way in trials.ways(signature, loaded.function.order.framework) if _is_wanted(way, loaded, asked)]
    if any(each.role == "fixed" for each in signature.inputs):  # these contexts move the numbers of every input about
        ways = [way for way in ways if way.context not in ("interleaved", "refilled")]
    first = Maker(signature, signature.main_dtype, asked.seed, constants, ways)
    exact = exact_side(
        loaded.reference, signature, loaded.call(signature.gradients), first.ordinary(range(1))[0].inputs
    )
    if not exact.is_float64 and loaded.reference.order.framework == "numpy" and signature.gradients:
        raise ParityError(
            "the reference rounds to float32 inside, so its gradients cannot be found by differences. "
            "Take the cast out, or check only values with `gradients=[]`"
        )
    makers, precisions = [], {}
    for dtype in _dtypes(signature, loaded, asked):
        maker = replace(first, dtype=dtype)
        calls = [trial.call(signature) for trial in (*islice(maker.example(), 1), *maker.ordinary(range(3)))]
        precisions[dtype] = precision = precision_of(dtype, loaded.reference, exact, calls)
        is_chosen = dtype in asked.dtypes or dtype == signature.main_dtype
        if (is_chosen and (precision.runs or loaded.is_a_port)) or not (refusal := _refusal(loaded, calls[0])):
            makers.append(maker)
        else:
            left_out.append(f"{dtype} ({'it raises' if precision.runs else 'both raise'} {refusal})")
    if not makers:
        raise ParityError(f"nothing could be checked. Left out: {', '.join(left_out)}")
    return Pairing(asked, loaded, Oracle(signature, loaded.reference, exact, precisions), makers, left_out)


def _signature(loaded: Loaded, asked: Asked) -> Signature:
    flagged = loading.flagged(loaded, asked)
    signature = axes.dimensions(loaded.inputs, loaded.told.counts, asked.axes, loaded.reference, loaded.function)
    if (elements := signature.elements(signature.sizes)) > LARGEST:
        raise ParityError(
            f"the example cannot be made smaller than {elements:,} elements, and the limit is {LARGEST:,}. "
            "Give an example, or modules, of a smaller size"
        )
    signature = roles.with_roles(signature, loaded.told, asked.roles, flagged, loaded.reference)
    is_told = asked.gradients is not None or any(x.name in flagged and not x.parameter for x in signature.inputs)
    if not is_told and not (flagged and loaded.told.framework == "torch"):
        flagged += tuple(loading.assumed_gradients(loaded, [x for x in signature.continuous if not x.parameter]))
    if loaded.function.order.framework == "numpy":
        flagged = ()
    loading.require_gradients(loaded, flagged)
    return replace(signature, gradients=flagged)


def _without_unwanted_padding(signature: Signature, loaded: Loaded, asked: Asked, left_out: list[str]) -> Signature:
    """Padding that only the reference's behaviour shows is left out of a port, and of a function that refuses it."""
    for each in signature.inputs:
        if each.padding is None or each.padding_is_stated or PADDING in asked.without:
            continue
        trial = Maker(signature, signature.main_dtype, asked.seed, (), ()).padded()
        if loaded.is_a_port:
            reason = "put it in the example to have it checked"
        elif (outcome := loaded.function(trial.call(signature))).error in BREAKDOWNS:
            continue
        elif outcome.error:
            reason = f"it raises {outcome.error}"
        elif loaded.function.order.framework == "jax" and np.isnan(next(iter(outcome.outputs.values())).array).any():
            reason = "it gives NaN, as JAX does for a bad index"
        else:
            continue
        left_out.append(f"{PADDING} (the reference ignores {each.padding} in {each.name}; {reason})")
        inputs = tuple(replace(x, padding=None) if x is each else x for x in signature.inputs)
        signature = replace(signature, inputs=inputs)
    return signature


def _is_wanted(way: Way, loaded: Loaded, asked: Asked) -> bool:
    names = {way.name.partition(":")[0], *way.topics & {STRIDES}}
    if names & set(asked.without) or asked.mode != "eager" or asked.call:  # a stock call has been made in every way
        return False
    if way.context == "eval":
        return loaded.told.is_module
    return not (asked.in_place and way.context in ("second-backward", "refilled"))


def _dtypes(signature: Signature, loaded: Loaded, asked: Asked) -> list[str]:
    """NumPy's arrays are float64 unless one says otherwise, which tells nothing about a port."""
    is_numpy = loaded.function.order.framework == "numpy"
    own = [] if loaded.told.framework == "numpy" and not is_numpy else [signature.main_dtype]
    dtypes = asked.dtypes or [*USUAL_DTYPES[: 1 if is_numpy else None], *own]
    if is_numpy and "bfloat16" in dtypes:
        raise ParityError("NumPy has no bfloat16")
    return [dtype for dtype in FORMATS if dtype in dtypes]


def _refusal(loaded: Loaded, call: Call) -> str:
    outcome = loaded.function(call)
    return told_error(outcome)[:120] if outcome.error and outcome.error not in BREAKDOWNS else ""
