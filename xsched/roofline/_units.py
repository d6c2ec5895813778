"""Rates and times as text, for the tables and the plot."""

_PREFIXES = ["p", "n", "u", "m", "", "k", "M", "G", "T", "P"]


def rate_text(value: float, what: str, unit: str) -> str:
    return _with_prefix(value, f"{what}/s") if unit == "s" else f"{value:.5g} {what}/{unit}"


def time_text(value: float, unit: str) -> str:
    return _with_prefix(value, "s") if unit == "s" else f"{value:.0f} {unit}s"


def _with_prefix(value: float, unit: str) -> str:
    """Three figures, and an SI prefix."""
    power = max(-4, min(int(f"{value:.2e}".partition("e")[2]) // 3, 5))
    return f"{value / 1000**power:.3g} {_PREFIXES[power + 4]}{unit}"
