class SystolicError(Exception):
    """A bad file, matrix or program, or a failure of the device. The message names the cause."""
