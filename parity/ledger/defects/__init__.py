"""Frameworks' bugs. An entry excuses a wrong answer only if that answer is the symptom it predicts."""

from . import arguments, half, infinities, mended, precision

# Entries that restate the inputs or replace the terms come before those that amend them.
DEFECTS = (*arguments.DEFECTS, *precision.DEFECTS, *half.DEFECTS, *infinities.DEFECTS, *mended.DEFECTS)
