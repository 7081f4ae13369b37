"""Measured values and parts of an image, as stems and options give them."""

QUADRANTS = ("Top left", "Top right", "Bottom left", "Bottom right")


def rounded(value: float) -> float:
    """To two significant figures, which is all that the eye can check."""
    return float(f"{value:.2g}")


def figure(value: float) -> str:
    return f"{rounded(value):,.10g}"
