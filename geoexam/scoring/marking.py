"""The score of one reply, by its question's format."""

from dataclasses import dataclass
from typing import Literal

from geoexam.scoring.formats.base import Credit
from geoexam.scoring.items import Benchmark, Item
from geoexam.scoring.predictions import Predictions
from geoexam.scoring.similarity import Similarity
from geoexam.settings.scoring import ScoringSettings

Status = Literal["answered", "unparsed", "missing", "outage"]


@dataclass(frozen=True)
class Mark:
    item: Item
    status: Status
    score: float = 0.0
    iou: float = 0.0

    @property
    def is_missing(self) -> bool:
        return self.status in ("missing", "outage")

    @property
    def is_right(self) -> bool:
        return self.item.kind.is_right(Credit(self.score, self.iou))


class Marker:
    def __init__(self, benchmark: Benchmark, settings: ScoringSettings) -> None:
        self.benchmark, self.settings = benchmark, settings
        self.similarity = Similarity(settings.similarity_model)

    def mark(self, item: Item, predictions: Predictions) -> Mark:
        reply = predictions.responses.get(item.id)
        if reply is None:
            return Mark(item, "outage" if item.id in predictions.outages else "missing")
        credit = item.kind.mark(item, reply, self, predictions.folder)
        return Mark(item, "unparsed") if credit is None else Mark(item, "answered", *credit)
