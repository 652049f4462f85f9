"""The environment variables by which `parity record` instructs the recorder."""

FOLDER = "PARITY_RECORD_FOLDER"  # in which each process adds to a file of notes
ROOT = "PARITY_RECORD_ROOT"  # the folder that call sites are relative to
STEPS = "PARITY_RECORD_STEPS"  # 0 for no limit
VALUES = "PARITY_RECORD_VALUES"  # not empty if each call's values are to be kept

NOTES = ".jsonl"  # how the names of the files of notes end
ENOUGH = "enough"  # the file that says that the steps are done
UNKNOWN = -1  # the length of an axis that tracing leaves open
