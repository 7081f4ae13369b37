"""The score of one reply, by its question's format."""

from copy import copy
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal

import numpy as np

from geoexam.answers.formats.base import Credit
from geoexam.answers.items import Benchmark, Item, Size
from geoexam.answers.predictions import Predictions
from geoexam.answers.similarity import Similarity
from geoexam.records import Key
from geoexam.settings.scoring import ScoringSettings

Status = Literal["answered", "unparsed", "missing", "outage"]


@dataclass(frozen=True)
class MarkedReply:
    item: Item
    status: Status
    score: float = 0.0
    iou: float = 0.0
    answer: Key | None = None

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
        # Many models' replies to one question are marked in a row, and its files are read once.
        self.size_of = cache(self._size_of)
        self.mask_of = lru_cache(maxsize=1)(self._mask_of)

    def under(self, settings: ScoringSettings) -> "Marker":
        """For a model whose boxes are read another way. It shares the text model, and the files that were read."""
        other = copy(self)
        other.settings = settings
        return other

    def mark(self, item: Item, predictions: Predictions) -> MarkedReply:
        reply = predictions.responses.get(item.id)
        if reply is None:
            return MarkedReply(item, "outage" if item.id in predictions.outages else "missing")
        credit = item.kind.mark(item, reply, self, predictions.folder)
        return MarkedReply(item, "unparsed") if credit is None else MarkedReply(item, "answered", *credit)

    def _size_of(self, item: Item) -> Size | None:
        return next(iter(self.benchmark.sizes_of(item)), None)

    def _mask_of(self, item: Item) -> np.ndarray | None:
        from geoexam.answers.regions import read_mask

        path = self.benchmark.file(item.key[0])
        return read_mask(path) if path else None
