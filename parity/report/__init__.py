"""Reports of a run or a diff: one model (`model`), written out in five formats."""
