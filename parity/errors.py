class ParityError(Exception):
    """The job could not be done. The message names the cause; the command line exits 2."""


class NoRoom(ParityError):
    """Memory or disk space does not suffice."""
