"""Notices a model whose boxes are being read by the wrong convention. It advises, and changes no score."""

from collections.abc import Sequence
from itertools import product
from shlex import quote
from typing import get_args

from geoexam.answers.items import Item
from geoexam.errors import InputError
from geoexam.records import Record
from geoexam.scoring.marksheet import Examinee
from geoexam.settings.scoring import BoxOrder, BoxScale, ScoringSettings

_TRIED = 60
_LEAST_GAIN = 3
_ORDERS = {"xyxy": "x first", "yxyx": "y first", "xywh": "a corner, a width and a height"}


class ConventionHint(Record):
    """Another reading of all of a model's coordinates, under which far more of them are right."""

    settings: dict[str, str | int]
    """`box_scale`, `box_order` or both."""
    tried: int
    right: int
    would_be_right: int

    def advice(self, model: str | None = None) -> str:
        """With `model`, the flags name it, as those of `leaderboard` can."""
        scale, order = self.settings.get("box_scale"), self.settings.get("box_order")
        ways = ["as their notation says"] * ("auto" in (scale, order))
        ways += ["in pixels" if scale == "pixels" else f"from 0 to {scale}"] * (scale not in (None, "auto"))
        ways += [f"as {_ORDERS[str(order)]}"] if order in _ORDERS else []
        flags = " ".join(
            f"--{name.replace('_', '-')} {quote(f'{model}={value}' if model else str(value))}"
            for name, value in self.settings.items()
        )
        return (
            f"{f'The coordinates of {model}' if model else 'The coordinates'} fit far better {' and '.join(ways)}: "
            f"{self.would_be_right} of {self.tried} tried would be right, not {self.right}. "
            f"If that is how the model writes them, pass {flags}"
        )


def convention_hint(items: Sequence[Item], examinee: Examinee) -> ConventionHint | None:
    replied = [item for item in items if item.kind.family == "region" and item.id in examinee.predictions.responses]
    replied = [item for item in replied if item.format == "box"] or replied  # Outlines are slow to mark.
    tried = replied[:: len(replied) // _TRIED + 1]
    settings = examinee.marker.settings
    right = _right(tried, examinee, settings)
    enough = 2 * right + _LEAST_GAIN
    if enough > len(tried):
        return None
    orders = get_args(BoxOrder) if tried[0].format == "box" else (settings.box_order,)
    others = [
        {
            name: value
            for name, value in (("box_scale", scale), ("box_order", order))
            if value != getattr(settings, name)
        }
        for scale, order in product(get_args(BoxScale), orders)
    ]
    fits = [(_right(tried, examinee, settings.model_copy(update=other)), other) for other in sorted(others, key=len)]
    most, best = max(fits, key=lambda fit: fit[0])
    return ConventionHint(settings=best, tried=len(tried), right=right, would_be_right=most) if most >= enough else None


def _right(items: Sequence[Item], examinee: Examinee, settings: ScoringSettings) -> int:
    marker = examinee.marker.under(settings)
    try:
        return sum(marker.mark(item, examinee.predictions).is_right for item in items)
    except InputError:  # Pixels cannot be tried without the images.
        return 0
