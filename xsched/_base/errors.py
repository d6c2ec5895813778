class XschedError(Exception):
    """A failure that the user can mend. The message is one line, with the cause and the cure."""


class UnknownNameError(XschedError):
    """No plugin offers a platform or policy of that name."""
