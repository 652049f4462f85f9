"""Frameworks' bugs. An entry excuses a wrong answer only if that answer is the symptom it predicts."""

from . import arguments, infinities, precision

# Entries that restate the inputs or replace the terms come before those that amend them.
DEFECTS = (*arguments.DEFECTS, *precision.DEFECTS, *infinities.DEFECTS)
