"""The score of one reply, by its question's format."""

from dataclasses import dataclass
from typing import Literal

from geoexam.answers.formats.base import Credit
from geoexam.answers.items import Benchmark, Item
from geoexam.answers.predictions import Predictions
from geoexam.answers.similarity import Similarity
from geoexam.settings.scoring import ScoringSettings

Status = Literal["answered", "unparsed", "missing", "outage"]


@dataclass(frozen=True)
class MarkedReply:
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

    def mark(self, item: Item, predictions: Predictions) -> MarkedReply:
        reply = predictions.responses.get(item.id)
        if reply is None:
            return MarkedReply(item, "outage" if item.id in predictions.outages else "missing")
        credit = item.kind.mark(item, reply, self, predictions.folder)
        return MarkedReply(item, "unparsed") if credit is None else MarkedReply(item, "answered", *credit)
