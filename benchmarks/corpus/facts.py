"""What a function can tell about a call. A fault that hides needs one or two of these facts to show."""

import numpy as np

from parity.cases import space

ROWS = (32, 256, 1024, 4096)
COLUMNS = (32, 256, 1024, 4096, 32_768, 65_536)
MAGNITUDES = (10, 100, 1e4, 1e7, 1e20)


def of_options(case):
    """With the usual value of each option that the loss crosses, such as reduction=none."""
    usual, crossed = space.plainest(case.loss), space.factors(case.loss)
    names = [name for name, value in case.options.items() if value != usual.get(name)]
    names += [name for name in ("form", "entry", "reduction", "target") if len(crossed.get(name, ())) > 1]
    return {f"{name}={case.options.get(name)}" for name in names}


def of_size(case):
    columns = case.prediction.shape[case.options.axis] if case.prediction.ndim else 1
    rows = case.prediction.size // max(columns, 1)
    facts = {f"rows>={least}" for least in ROWS if rows >= least}
    facts |= {f"columns>={least}" for least in COLUMNS if columns >= least}
    return facts | {f"{name}={length}" for name, length in (("rows", rows), ("columns", columns)) if length < 2}


def of_values(case):
    prediction = np.atleast_1d(case.prediction)
    sizes = np.abs(prediction[np.isfinite(prediction)])
    largest = prediction.max(case.options.axis, keepdims=True, initial=-np.inf)
    target = case.inputs.get("target")
    holds = {f"above {least:g}": (sizes > least).any() for least in MAGNITUDES} | {
        "an infinity": np.isinf(prediction).any(),
        "a NaN": np.isnan(prediction).any(),
        "a zero": (sizes == 0).any(),
        "a tiny number": ((sizes > 0) & (sizes < 1e-6)).any(),
        "a tie": ((prediction == largest).sum(case.options.axis) > 1).any(),
        "a perfect prediction": np.shape(target) == prediction.shape and (prediction == target).any(),
        "all rows ignored": case.options.ignore is not None and not case.kept.any(),
        "a weight of 0": case.weight is not None and (case.weight == 0).any(),
    }
    return {fact for fact, is_so in holds.items() if is_so}


def of_case(case):
    return frozenset({case.dtype, *of_options(case), *of_size(case), *of_values(case)})
