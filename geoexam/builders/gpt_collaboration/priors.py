"""What the writer sees and the examinee does not: near infrared, elevation, label masks and measured facts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import shapely
from PIL import Image

from geoexam.builders.gpt_collaboration import measured_facts
from geoexam.builders.gpt_collaboration.places import Spot
from geoexam.builders.gpt_collaboration.surveying import Survey
from geoexam.builders.label_driven.cover import masks_of
from geoexam.builders.overlays import RasterOverlay, VectorOverlay
from geoexam.builders.site import Site
from geoexam.geo import bands
from geoexam.geo.chips import Cutout
from geoexam.geo.display import to_rgb
from geoexam.geo.grids import Cells
from geoexam.records import Grid, LabelSource, Panel
from geoexam.shapes import raster_mask
from geoexam.sources.mosaic.windows import Mosaic, Window

LATER = "later"
_ANY_GAP_DAYS = 100_000
_POINT_RADIUS_PX = 3
_PALETTE = {
    "red": (230, 25, 75),
    "green": (60, 180, 75),
    "blue": (0, 90, 220),
    "yellow": (255, 225, 25),
    "orange": (245, 130, 48),
    "purple": (145, 30, 180),
    "cyan": (70, 240, 240),
    "white": (255, 255, 255),
    "brown": (140, 90, 40),
    "pink": (250, 190, 212),
    "olive": (128, 128, 0),
    "grey": (128, 128, 128),
}
_USUAL_COLOURS = {"built_up": "red", "building": "red", "forest": "green", "tree": "green", "water": "blue"}


@dataclass(frozen=True)
class PriorImage:
    caption: str
    pixels: np.ndarray
    withheld: bool = False


@dataclass
class Priors:
    size_px: int
    pictures: list[PriorImage] = field(default_factory=list)
    measured: list[measured_facts.Measure] = field(default_factory=list)
    grids: list[tuple[Grid, Cells]] = field(default_factory=list)
    sources: list[LabelSource] = field(default_factory=list)

    def show(self, caption: str, pixels: np.ndarray, view: str = "", *, smooth: bool = True) -> None:
        resampling = Image.Resampling.BICUBIC if smooth else Image.Resampling.NEAREST
        enlarged = Image.fromarray(pixels).resize((self.size_px, self.size_px), resampling)
        self.pictures.append(PriorImage(caption, np.asarray(enlarged), view == LATER))


class PriorMaker:
    def __init__(self, site: Site) -> None:
        self.site = site
        self._overlays: dict[tuple[str, str, bool], RasterOverlay | VectorOverlay | None] = {}

    def of(
        self, place: Spot, cutouts: list[Cutout], panels: list[Panel], size_px: int, survey: Survey | None
    ) -> Priors:
        """`cutouts` and `panels` are those of the place's dates, with the withheld one last.

        Without a `survey`, pixels are measured as in the first edition.
        """
        priors = Priors(size_px)
        windows = [*place.shown, *filter(None, [place.withheld])]
        views = [str(number + 1) for number in range(len(place.shown))] + [LATER] * bool(place.withheld)
        looks = [to_rgb(cutout, panel.bands, panel.stretch) for cutout, panel in zip(cutouts, panels, strict=True)]
        if place.withheld:
            priors.show("The later view, which fixes the key", looks[-1], LATER)
        if survey:
            priors.measured += survey.measures(windows, views)
        else:
            for view, cutout in zip(views, cutouts, strict=True):
                priors.measured += measured_facts.of_pixels(cutout, view)
            for (one, before), (other, after) in pairwise(zip(views, looks, strict=True)):
                priors.measured.append(measured_facts.of_change(before, after, f"{one}_to_{other}"))
        self._elevation(priors, place.shown[0])
        for number in sorted({0, len(place.shown) - 1, len(windows) - 1}):
            window, view = windows[number], views[number]
            if set(bands.FALSE_COLOUR) <= set(window.mosaic.plan.roles):
                panel = window.mosaic.panel(bands.FALSE_COLOUR)
                caption = f"Near infrared of {_named(view)}, in false colour: leaves are red and water is dark"
                priors.show(caption, to_rgb(cutouts[number], panel.bands, panel.stretch), view)
            for theme in ("land_cover", "land_use", "objects"):
                self._mask(priors, window, theme, view)
        return priors

    def _overlay(self, mosaic: Mosaic, theme: str, is_raster: bool) -> RasterOverlay | VectorOverlay | None:
        key = mosaic.key, theme, is_raster
        if key not in self._overlays:
            gap_days = _ANY_GAP_DAYS if theme == "elevation" else self.site.rules.max_label_gap_days
            self._overlays[key] = (self.site.raster_on if is_raster else self.site.vectors_on)(mosaic, theme, gap_days)
        return self._overlays[key]

    def _elevation(self, priors: Priors, window: Window) -> None:
        overlay = self._overlay(window.mosaic, "elevation", True)
        if not isinstance(overlay, RasterOverlay) or not (under := overlay.under(window, 0)):
            return
        metres = under[1].sample(window.bounds, window.mosaic.plan.crs, window.side)
        if np.isnan(metres).mean() > 0.2:
            return
        low, high = np.nanmin(metres), np.nanmax(metres)
        grey = np.nan_to_num((metres - low) / max(high - low, 1) * 255).astype(np.uint8)
        priors.show(f"Elevation, from black at {low:.0f} m to white at {max(high, low + 1):.0f} m", grey, smooth=False)
        priors.measured += measured_facts.of_elevation(metres)
        priors.grids.append(under)
        priors.sources.append(overlay.source)

    def _mask(self, priors: Priors, window: Window, theme: str, view: str) -> None:
        overlay = self._overlay(window.mosaic, theme, True) or self._overlay(window.mosaic, theme, False)
        if overlay is None:
            return
        sources = overlay.sources if isinstance(overlay, VectorOverlay) else (overlay.source,)
        # One map laid on two dates would tell the writer that nothing had changed.
        if {source.digest for source in sources} <= {source.digest for source in priors.sources}:
            return
        masks = _class_masks(overlay, window)
        if not masks:
            return
        pixels, palette = _painted(masks, window.side)
        dated = " and ".join(sorted({source.date or "an unknown date" for source in sources}))
        caption = (
            f"Mask of {theme.replace('_', ' ')} as mapped at {dated}, nearest to {_named(view)}. Palette: {palette}"
        )
        priors.show(caption, pixels, view, smooth=False)
        if isinstance(overlay, VectorOverlay) and theme == "objects":
            inside = overlay.tree.query(window.box, "intersects")
            priors.measured += measured_facts.of_objects(
                Counter(overlay.features[one].label_class for one in inside), view
            )
        else:
            priors.measured += measured_facts.of_classes(masks, theme, view)
        priors.sources += sources
        if isinstance(overlay, RasterOverlay):
            priors.grids += filter(None, [overlay.under(window, 0)])


def _named(view: str) -> str:
    return "the later view" if view == LATER else f"view {view}"


def _class_masks(overlay: RasterOverlay | VectorOverlay, window: Window) -> dict[str, np.ndarray]:
    if isinstance(overlay, RasterOverlay):
        return masks_of(overlay.cells.sample(window.bounds, window.mosaic.plan.crs, window.side), overlay.layer.legend)
    outlines: dict[str, list[shapely.Geometry]] = {}
    for index in sorted(overlay.tree.query(window.box, "intersects")):
        outline = shapely.transform(overlay.outlines[index], lambda xy: xy - [window.column, window.row])
        drawn = outline if outline.area else outline.buffer(_POINT_RADIUS_PX)
        outlines.setdefault(overlay.features[index].label_class, []).append(drawn)
    masks = {name: raster_mask(shapely.union_all(parts), window.side) for name, parts in sorted(outlines.items())}
    return {name: mask for name, mask in masks.items() if mask.any()}


def _painted(masks: Mapping[str, np.ndarray], side: int) -> tuple[np.ndarray, str]:
    """The largest classes, painted from large to small, and their palette in words."""
    names = sorted(masks, key=lambda name: (-masks[name].sum(), name))[: len(_PALETTE)]
    by_colour = {_USUAL_COLOURS[name]: name for name in reversed(names) if name in _USUAL_COLOURS}
    colours = {name: colour for colour, name in by_colour.items()}
    # Red, green and blue suggest a class of their own, so they are the last to be given to another.
    spare = (colour for colour in _PALETTE if colour not in by_colour)
    free = iter(sorted(spare, key=lambda colour: colour in _USUAL_COLOURS.values()))
    pixels, words = np.zeros((side, side, 3), np.uint8), []
    for name in names:
        colour = colours.get(name) or next(free)
        pixels[masks[name]] = _PALETTE[colour]
        words.append(f"{colour} is {name.replace('_', ' ')}")
    return pixels, f"{', '.join(words)}; black is unmapped, which need not mean empty"
