"""Where in the user's code an exception came from."""

from __future__ import annotations

import os
import sysconfig
import traceback
from types import FrameType

_FRAMEWORKS = ("torch", "functorch", "triton", "tensorflow", "keras", "tf_keras", "jax", "jaxlib", "optax", "numpy")
_THEIR_HELPERS = ("chex", "ml_dtypes", "optree", "absl", "sympy", "cloudpickle")
_OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_STANDARD = sysconfig.get_path("stdlib") + os.sep
_GENERATED = ("<string>", "<frozen ", "<eval_with_key>", "__autograph_generated_file")


def where(error: BaseException) -> str:
    """FILE:LINE of the innermost frame that is the user's, or nothing if none is."""
    frames = list(traceback.walk_tb(error.__traceback__))
    cause = error.__cause__
    if cause and frames and not _is_users(frames[-1][0]):  # a framework wrapped the user's exception in its own
        frames += traceback.walk_tb(cause.__traceback__)
    places = [f"{frame.f_code.co_filename}:{line}" for frame, line in frames if _is_users(frame)]
    return places[-1] if places else ""


def _is_users(frame: FrameType) -> bool:
    """Any installed package but a framework may hold a kernel."""
    path, package = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
    is_standard = path.startswith(_STANDARD) and "-packages" not in path
    is_generated = os.path.basename(path).startswith(_GENERATED)
    return not (package in _FRAMEWORKS + _THEIR_HELPERS or path.startswith(_OURS) or is_standard or is_generated)
