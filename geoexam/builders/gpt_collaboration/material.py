"""All that is known of one place before a model is asked. Its pixels go to the store, so many fit in memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import shapely

from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders.generate import Recipe, store_evidence
from geoexam.builders.gpt_collaboration.dealing import Dealer
from geoexam.builders.gpt_collaboration.measured_facts import Measure
from geoexam.builders.gpt_collaboration.places import Places, Spot
from geoexam.builders.gpt_collaboration.priors import PriorMaker
from geoexam.builders.gpt_collaboration.surveying import Survey
from geoexam.builders.gpt_collaboration.tasks import SHOWS
from geoexam.builders.pairing import unpaired_dates
from geoexam.builders.proposals import SHOWN_PX, side_by_side
from geoexam.builders.site import Site
from geoexam.builders.views import image_name, png, render
from geoexam.facts import Drop, Facts, Truth
from geoexam.geo import bands, ground
from geoexam.io.dates import in_words_apart
from geoexam.models import Reply
from geoexam.models.requests import image_name as sent_name
from geoexam.qc import first_objection
from geoexam.records import Builder, Chip, Evidence, Prior, Provenance, Split, View, Written
from geoexam.settings.writing import WritingSettings
from geoexam.store import Store, to_json, write_atomic

VARIANT = "written"
_TRIES_FOR_EACH = 40

Call = tuple[str, Reply]
"""A reply, after the role of the model that gave it."""


@dataclass(frozen=True, eq=False)
class Material:
    task: str
    city: str
    split: Split
    images: tuple[str, ...]
    """What the examinee sees, as paths in a release."""
    provenance: Provenance
    priors: tuple[Prior, ...]
    measured: tuple[Measure, ...]
    dates: tuple[str, ...]
    """As the examinee is told them, with the withheld one last."""
    store: Store

    def picture(self, name: str) -> bytes:
        return self.store.evidence(name).read_bytes()

    @property
    def setting(self) -> str:
        """The dates and the scale, which the examinee is told before the stem."""
        chips, later = self.provenance.chips, self.provenance.evidence.withheld
        scale = "of unknown scale" if "scale" in chips[0].nominal else f"{_width(chips[0])} wide"
        frame = scale if "position" in chips[0].nominal else f"{scale}, with north at the top"
        if len(chips) == 1:
            return f"The image is {frame}."
        listed = "; ".join(f"image {number}, {when}" for number, when in enumerate(self.dates[: len(chips)], start=1))
        ahead = f" The question is about {self.dates[-1]}." if later else ""
        return f"The {len(chips)} images show one place, {frame}: {listed}.{ahead}"

    @property
    def told(self) -> tuple[str, ...]:
        return tuple(str(one) for one in self.measured if one.is_told)

    def as_examined(self) -> list[str | bytes]:
        return [part for number, name in enumerate(self.images, 1) for part in (f"Image {number}:", self.picture(name))]

    def as_briefed(self) -> list[str | bytes]:
        chips = self.provenance.chips
        taken = "; ".join(f"view {n}, {(chip.datetime or 'undated')[:10]}" for n, chip in enumerate(chips, 1))
        unseen = [part for prior in self.priors for part in (f"{prior.caption}:", self.picture(prior.image))]
        return [
            "# What the examinee sees",
            *self.as_examined(),
            "# What only you see",
            f"Taken: {taken}.{''.join(_circumstances(chips[0]))}",
            *unseen,
            "\n".join(["Measured facts; a number in a name is that of a view:", *self.told])
            if self.measured
            else "Nothing was measured here, so leave `claims` empty.",
        ]

    def recorded(self, written: Written, calls: Sequence[Call], prompts: str) -> Provenance:
        """The provenance of a question that was made of this. The calls go to the store as evidence."""
        files = (*(file_of(reply) for _, reply in calls), *(prior.image for prior in self.priors), *written.files)
        written = written.model_copy(
            update={
                "measured": self.told,
                "priors": self.priors,
                "files": tuple(dict.fromkeys(files)),
            }
        )
        evidence, builder = self.provenance.evidence, self.provenance.builder
        return Provenance(
            chips=self.provenance.chips,
            evidence=evidence.model_copy(update={"written": written, "needs_review": bool(written.disputes)}),
            builder=builder.model_copy(update={"prompt": prompts}),
            model_calls=keep_calls(calls, self.store),
        )


def file_of(reply: Reply) -> str:
    return f"evidence/{reply.key}.json"


def keep_calls(calls: Sequence[Call], store: Store) -> tuple[dict[str, str], ...]:
    """Puts them in the store as evidence, and lists them as a question's provenance does."""
    for _, reply in calls:
        write_atomic(store.evidence(file_of(reply)), to_json(reply, indent=1))
    return tuple(
        {"role": role, "model": one.model, "served_by": one.served_by, "key": one.key, "file": file_of(one)}
        for role, one in calls
    )


def keep_picture(picture: bytes, store: Store) -> str:
    """Under the name that the stored request gives it."""
    name = Path("evidence", sent_name(picture)).as_posix()
    write_atomic(store.evidence(name), picture)
    return name


class Gatherer:
    def __init__(
        self, site: Site, settings: WritingSettings, store: Store, free_form: Sequence[str] = tuple(REASONING_TASKS)
    ) -> None:
        """`free_form` are the reasoning tasks that share the city's windows."""
        self.site, self.settings, self.store = site, settings, store
        self._places, self._priors = Places(site, settings), PriorMaker(site)
        self._dealer = Dealer(self._places, Survey(site), free_form if settings.edition > 1 else ())

    def gather(self, recipe: Recipe, dropped: Counter[str]) -> list[Material]:
        """A task's places in this city, each on ground of its own. Those that fail a check are counted."""
        found: list[Material] = []
        used: list[shapely.Geometry] = []
        most, name = self.settings.candidates_per_task, recipe.task.name
        if SHOWS[name] != "one_date":
            dropped.update({drop.reason: drop.times for drop in unpaired_dates(self.site)})
        offered = self._dealer.offer(name) if name in self._dealer.tasks else self._places.offer(SHOWS[name], name)
        for place in islice(offered, _TRIES_FOR_EACH * most):
            try:
                if isinstance(place, Drop):
                    raise place
                if not ground.overlaps(place.shown[0].footprint, used):
                    found.append(self._material(place, recipe))
                    used.append(place.shown[0].footprint)
            except Drop as drop:
                dropped[drop.reason] += 1
            if len(found) == most:
                break
        return found

    def _material(self, place: Spot, recipe: Recipe) -> Material:
        task, rules, first = recipe.task, self.site.rules, place.shown[0]
        if (split := ground.split_of([first.footprint], recipe.dev_share, self.site.city)) is None:
            raise Drop("on_both_splits")
        windows = [*place.shown, *filter(None, [place.withheld])]
        size, count = max(SHOWN_PX, first.side), len(place.shown)
        panels = list(side_by_side(windows, bands.natural(first.mosaic.plan.roles) or ()).panels)
        grouped = [tuple(panels)] if SHOWS[task.name] == "pair" else [(panel,) for panel in panels[:count]]
        evidence = Evidence(variant=VARIANT, views=tuple(View(size_px=size, panels=group) for group in grouped))
        cutouts = [window.cut() for window in windows]
        if place.withheld and cutouts[-1].chip.license not in {cutout.chip.license for cutout in cutouts[:count]}:
            raise Drop("withheld_view_under_other_terms")  # It is published as evidence, under the question's terms.
        # Checks look at the first view, and one date with something to see is enough.
        together = Evidence(variant=VARIANT, views=(View(size_px=size, panels=tuple(panels[:count])),))
        if reason := first_objection(recipe.checks, Facts(together, cutouts, rules), Truth("")):
            raise Drop(reason)
        survey = self._dealer.survey if task.name in self._dealer.tasks else None
        priors = self._priors.of(place, cutouts, panels, size, survey)
        days = [cutout.chip.datetime or "" for cutout in cutouts]
        evidence = evidence.model_copy(
            update={
                "grids": tuple(grid for grid, _ in priors.grids),
                "labels": tuple(priors.sources),
                "withheld": cutouts[-1].chip if place.withheld else None,
            }
        )
        facts = Facts(evidence, cutouts, rules, [cells for _, cells in priors.grids])
        store_evidence(facts, self.store)
        shown = [render(facts, view) for view in evidence.views]
        for pixels in shown:
            write_atomic(self.store.evidence(image_name(pixels)), png(pixels))
        return Material(
            task=task.name,
            city=self.site.city.id,
            split=split,
            images=tuple(map(image_name, shown)),
            provenance=Provenance(
                chips=tuple(cutout.chip for cutout in cutouts[:count]),
                evidence=evidence,
                builder=Builder(name=task.name, version=task.version, prompt="", rules=rules),
            ),
            priors=tuple(
                Prior(caption=one.caption, image=keep_picture(png(one.pixels), self.store), withheld=one.withheld)
                for one in priors.pictures
            ),
            measured=tuple(priors.measured),
            dates=tuple(in_words_apart(days) if survey and all(days) else map(_month, days)),
            store=self.store,
        )


def _circumstances(chip: Chip) -> Iterator[str]:
    if "position" not in chip.nominal:
        yield f" The place is near latitude {ground.footprint(chip.bounds, chip.crs).centroid.y:.0f}."
    if "scale" in chip.nominal:
        yield " The scale is unknown, so state no size."
    else:
        least_m = float(f"{4 * chip.gsd_m:.2g}")
        yield f" It is {_width(chip)} wide, and nothing under {least_m:g} m across can be made out."
    if bands.natural(chip.bands) != bands.TRUE_COLOUR:
        yield " The imagery is panchromatic, so it has no colours."


def _width(chip: Chip) -> str:
    metres = float(f"{chip.bounds[2] - chip.bounds[0]:.2g}")
    return f"about {metres / 1000:g} km" if metres >= 1000 else f"about {metres:g} m"


def _month(when: str) -> str:
    return in_words_apart([when])[0] if when else "undated"
