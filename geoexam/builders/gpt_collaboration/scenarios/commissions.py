"""What the writer is asked for, and what it is shown of the ground on which its program will run."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice, pairwise

import cv2
import numpy as np

from geoexam import programs
from geoexam.builders.generate import Recipe
from geoexam.builders.gpt_collaboration import measured_facts
from geoexam.builders.gpt_collaboration.surveying import COVERS, masks_on
from geoexam.builders.programs.search import Views
from geoexam.builders.programs.setting import LEVELS, Setting, histories
from geoexam.builders.programs.staging import Staged, stages_of
from geoexam.builders.registry import Task
from geoexam.builders.site import Site
from geoexam.builders.views import png
from geoexam.geo import bands
from geoexam.geo.display import stretched
from geoexam.io.dates import in_words_apart
from geoexam.programs.masks import Mask
from geoexam.programs.values import length_in_words
from geoexam.records import Level, Step
from geoexam.settings.writing import WritingSettings, WrittenFormat
from geoexam.store import digest

THINGS: dict[Level, tuple[int, int]] = {"easy": (1, 6), "medium": (5, 12), "hard": (40, 100)}
"""The least and the most to inspect: marks, or conditions if there are more of those."""
_ENDINGS: dict[WrittenFormat, str] = {
    "single_choice": "a question with one answer. Its options will be the answers that other views give",
    "multi_choice": "a question that several marks, rules or statements may answer. End the program with `which`",
    "true_false": "a statement of the answer, with {answer} in its place. One view's answer will be put there",
    "fill_blank": "a statement of the answer, with {answer} in its place. That will be the blank",
}
_FIELDS = (
    *("public health", "fisheries", "farming", "wildlife", "emergency response", "energy", "transport", "insurance"),
    *("tourism", "water supply", "forestry", "land law", "science in the field"),
)
"""Each order names one, or a model would tell the same story every time."""
_PICTURE_PX, _SERIES_PICTURE_PX = 768, 512
_TINTS = {"water": (0, 90, 220), "vegetation": (60, 180, 75), "bare": (215, 190, 140)}
_IN_DOUBT = 40
_HISTORIES_TOLD, _LEAST_SHARE = 6, 0.01
_WINDOW_PX = 256
"""Views slide to where a change is, so a stage needs only as much of it as one window of this side would."""


class Backdrop:
    """A stage, as the writer is told of it."""

    def __init__(self, staged: Staged, site: Site) -> None:
        self.staged, self.stage, self.views = staged, staged.stage, Views(staged.stage, site.rules)

    @cached_property
    def _covers(self) -> dict[str, Step]:
        dates = range(self.stage.shown)
        return {f'surface("{name}", {date})': programs.surface(name, date) for date in dates for name in COVERS}

    @cached_property
    def _changes(self) -> dict[str, Step]:
        changes = {
            f'appeared("{name}", {before}, {after})': programs.appeared(name, before, after)
            for before, after in pairwise(range(self.stage.shown))
            for name in COVERS
        }
        return changes | ({"burnt()": programs.burnt()} if self.stage.shown == 2 else {})

    @cached_property
    def has_surfaces(self) -> bool:
        """One date has to show two, or no condition could divide the marks. Several dates have their change."""
        shares = [mask.sure.mean() for mask in masks_on(self.stage, COVERS).values()]
        return bool(shares) and (self.stage.shown > 1 or sum(share >= _LEAST_SHARE for share in shares) > 1)

    @cached_property
    def changed_px(self) -> int:
        """Of its largest sure change."""
        masks = (mask for name, step in self._changes.items() for mask in masks_on(self.stage, {name: step}).values())
        return max((int(mask.sure.sum()) for mask in masks), default=0)

    @cached_property
    def brief(self) -> tuple[str | bytes, ...]:
        stage, dates = self.stage, range(self.stage.shown)
        names = in_words_apart([one.chip.datetime or "" for one in stage.dates]) if len(dates) > 1 else ["the one date"]
        height, width = (length_in_words(float(f"{extent * stage.gsd_m:.2g}")) for extent in stage.shape)
        parts: list[str | bytes] = [
            f"# The ground\nIt is {width} wide and {height} high, at {stage.gsd_m:.2g} m a pixel."
        ]
        for date in dates:
            parts += [
                f"Date {date}, which the examinee knows as image {date + 1} ({names[date]}):",
                self._picture(date),
            ]
        for date in sorted({0, dates[-1]}):
            caption = "water is blue, vegetation green, bare or built ground tan, and what is in doubt black"
            parts += [f"The sure surfaces on date {date}; {caption}:", self._map(date)]
        return *parts, "\n".join(["Shares of this ground, from the sure to the possible:", *self._facts()])

    def _facts(self) -> Iterator[str]:
        for name, step in (self._covers | self._changes).items():
            yield from (str(next(measured_facts.of_mask(*one))) for one in masks_on(self.stage, {name: step}).items())
        for name in COVERS if self.stage.shown > 1 else ():
            common = ", ".join(histories(self.stage, name)[:_HISTORIES_TOLD]) or "none"
            yield f"Sure histories of {name}, the commonest first: {common}"

    def _shrunk(self, pixels: np.ndarray) -> bytes:
        """By leaving pixels out, which gives the same bytes on every processor."""
        most = _PICTURE_PX if self.stage.shown <= 2 else _SERIES_PICTURE_PX
        step = -(-max(pixels.shape) // most)
        return png(np.ascontiguousarray(pixels[::step, ::step]))

    def _picture(self, date: int) -> bytes:
        (surfaces, where), roles = self.stage.part(date), self.stage.dates[date].chip.bands
        planes = [
            stretched(surfaces.whole.values[roles.index(role)][where], surfaces.stretch(role, surfaces.white))
            for role in bands.FALSE_COLOUR
        ]
        return self._shrunk(cv2.merge(planes))

    def _map(self, date: int) -> bytes:
        masks: dict[str, Mask] = masks_on(self.stage, {name: programs.surface(name, date) for name in COVERS})
        pixels = np.full((*self.stage.shape, 3), _IN_DOUBT, np.uint8)
        for name, mask in masks.items():
            pixels[mask.sure] = _TINTS[name]
        return self._shrunk(pixels)


@dataclass(frozen=True, eq=False)
class Commission:
    recipe: Recipe
    backdrop: Backdrop
    level: Level
    format: WrittenFormat
    field: str

    def setting(self) -> Setting:
        """To try a program in. The search makes its own."""
        free = self.backdrop.views.at(self.level, False)
        assert free is not None
        rng, has_options = np.random.RandomState(0), self.format == "single_choice"
        return Setting(self.backdrop.stage, self.level, free.side, rng, has_options, self.format)

    def __str__(self) -> str:
        setting, (least, most) = self.setting(), THINGS[self.level]
        crowd = " End it with `count`." if (self.level, self.format) == ("hard", "single_choice") else ""
        return (
            f"# Your order\nA view is {setting.side * setting.gsd_m:.0f} m a side ({setting.side} pixels).\n"
            f"Set the problem in {self.field}.\n"
            f"Give the examinee {least} to {most} things to inspect.{crowd}\nEnd the stem with {_ENDINGS[self.format]}."
        )


class Commissioner:
    def __init__(self, site: Site, settings: WritingSettings) -> None:
        self.site, self.settings = site, settings

    @cached_property
    def _backdrops(self) -> list[Backdrop]:
        return [Backdrop(one, self.site) for one in stages_of(self.site) if not one.withholds]

    def _places(self, task: Task) -> list[tuple[Backdrop, Level]]:
        """The stages that the task's own families run on, with each level that they have room for."""
        return [
            (backdrop, level)
            for backdrop in self._backdrops
            for level in LEVELS
            if any(family.runs_on(backdrop.stage, level) for family in task.families)
            and backdrop.has_surfaces
            and backdrop.views.at(level, False)
        ]

    def can_serve(self, task: Task) -> bool:
        return bool(self._places(task))

    def commissions(self, recipe: Recipe, dropped: Counter[str]) -> list[Commission]:
        """Formats in turn, and under each the stages and levels. Dates between which nothing changed get none."""
        name, least = recipe.task.name, self.settings.min_changed_share * _WINDOW_PX**2
        places = [one for one in self._places(recipe.task) if one[0].stage.shown == 1 or one[0].changed_px >= least]
        dropped.update(["nothing_happened"] * (not places))
        seed = int(digest(name, self.site.city.id)[:8], 16)
        rng = np.random.RandomState(seed)

        def under(format: WrittenFormat) -> Iterator[tuple[Backdrop, Level]]:
            # A crowd has too many marks to be options, and a claim about it would be right by luck half the time.
            suited = [one for one in places if one[1] != "hard" or format in ("single_choice", "fill_blank")]
            return cycle([suited[place] for place in rng.permutation(len(suited))])

        turns = {format: under(format) for format in self.settings.formats}
        formats = islice(cycle(turns), seed % len(turns), seed % len(turns) + self.settings.candidates_per_task)
        return [
            Commission(recipe, *place, format, _FIELDS[(seed + number) % len(_FIELDS)])
            for number, format in enumerate(formats)
            if (place := next(turns[format], None))
        ]
