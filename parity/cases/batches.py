"""Draws the inputs of a loss of the whole batch: a segmentation's pixels, or embeddings in groups."""

from ..losses.loss import GROUPS, Loss
from ..model.formats import Array
from .domains import inside
from .draft import Draft, Family
from .shapes import Shape, shaped

PIXELS = (24, 3)  # of two samples, and the classes: few enough that each usually occurs
MOST_PAIRED = 256  # rows


def has_groups(loss: Loss) -> bool:
    return loss.target == GROUPS.domain.kind


def has_pixels(loss: Loss) -> bool:
    return "pixels" in loss.axes.get("prediction", ())


def can_pair(family: Family) -> bool:
    """The work grows with the square of the rows."""
    return not family.shape or family.shape[0] <= MOST_PAIRED


def pixel_shape(family: Family) -> Shape:
    """A draft's rows are the pixels of one sample or of two."""
    return shaped("sequence", family.shape or PIXELS)


def grouped_inputs(loss: Loss, form: str, draft: Draft) -> dict[str, Array]:
    domain = loss.forms[form].prediction.domain
    return {loss.inputs[0]: inside(domain, draft.rounded_prediction(), draft.format), "target": draft.labels}
