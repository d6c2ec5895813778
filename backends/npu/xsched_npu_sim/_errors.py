import logging

FOLLOWED = "mlir-aie from late 2024 to 14 August 2026 (commit 3ca0193ce)"


def warn(message: str) -> None:
    """To standard error, unless the program has set up logging."""
    logging.getLogger("xsched_npu_sim").warning("npu: warning: %s", message)


def lacking(what: str) -> str:
    """Return the one message for a part of mlir-aie that the simulator does not have."""
    return f"the simulator has no {what}. It follows {FOLLOWED}"


class NpuError(Exception):
    """A failure that the user can mend. The message names the cause."""


class DesignError(NpuError, ValueError):
    """A design that the hardware could not run. The message starts with its file and line."""

    def __init__(self, where: str, message: str) -> None:
        super().__init__(f"{where}: {message}")


class DeviceError(NpuError):
    """The device refused a request, or a command failed on it, as by deadlock."""
