"""Draws a question's images from its evidence. The same evidence always gives the same pixels."""

import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFilter

from geoexam.facts import Facts
from geoexam.geo.display import to_rgb
from geoexam.io.png import png as png
from geoexam.programs import drawing
from geoexam.records import Flaw, Panel, View
from geoexam.shapes import raster_mask
from geoexam.store import digest

GUTTER_PX = 8
_INKS = {"yellow": (255, 238, 0), "magenta": (255, 0, 255)}


def render(facts: Facts, view: View) -> np.ndarray:
    if program := facts.evidence.program:
        return drawing.render(program.steps, facts.evidence.views, view, facts.cutouts)
    panels = [_panel(facts, panel, view.size_px) for panel in view.panels]
    image = panels[0] if len(panels) == 1 else _grid(panels, view)
    scale = view.size_px / facts.side
    pen = ImageDraw.Draw(image)
    for mark in view.marks:
        outline = facts.boxed[mark.colour].frame if mark.object else facts.region
        corners = np.rint(shapely.get_coordinates(outline) * scale - 0.5).astype(int).tolist()
        pen.line([tuple(corner) for corner in corners], _INKS[mark.colour], max(2, view.size_px // 190))
    return np.asarray(image)


def render_mask(facts: Facts, outline: shapely.Geometry) -> np.ndarray:
    size = facts.evidence.views[0].size_px
    return raster_mask(outline, size, size / facts.side).astype(np.uint8) * 255


def image_name(pixels: np.ndarray) -> str:
    """An image's path in a release. It comes from the pixels alone, so it tells nothing about the key."""
    return f"images/{digest(np.ascontiguousarray(pixels).data, pixels.shape)}.png"


def _panel(facts: Facts, panel: Panel, size: int) -> Image.Image:
    image = Image.fromarray(to_rgb(facts.cutouts[panel.chip], panel.bands, panel.stretch))
    image = image.resize((size, size), Image.Resampling.BICUBIC)
    return _flawed(image, panel.flaw, panel.seed) if panel.flaw else image


def panel_boxes(view: View) -> list[tuple[int, int, int, int]]:
    """Left, top, right and bottom of each, in an image that no program drew."""
    size, step = view.size_px, view.size_px + GUTTER_PX
    corners = ((number % 2 * step, number // 2 * step) for number in range(len(view.panels)))
    return [(left, top, left + size, top + size) for left, top in corners]


def _grid(panels: list[Image.Image], view: View) -> Image.Image:
    boxes = panel_boxes(view)
    grid = Image.new("RGB", boxes[-1][2:], "white")
    for box, panel in zip(boxes, panels, strict=True):
        grid.paste(panel, box)
    return grid


def _flawed(image: Image.Image, flaw: Flaw, seed: int) -> Image.Image:
    if flaw == "blur":
        return image.filter(ImageFilter.GaussianBlur(image.width / 80))
    if flaw == "low_resolution":
        return image.reduce(image.width // 32).resize(image.size, Image.Resampling.NEAREST)
    rng = np.random.RandomState(seed)  # Unlike Generator, its stream is promised never to change.
    values = np.asarray(image).astype(np.float64)
    if flaw == "gaussian_noise":
        values += rng.normal(0, 44, values.shape)
    elif flaw == "salt_and_pepper":
        draws = rng.random_sample(values.shape[:2])
        values[draws < 0.025], values[draws > 0.975] = 0, 255
    else:
        values += np.repeat(rng.normal(0, 30, image.width), 2)[: image.width, None]
    return Image.fromarray(np.clip(np.rint(values), 0, 255).astype(np.uint8))
