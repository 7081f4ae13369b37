"""Uses a release's report in Chromium."""

from io import BytesIO

import numpy as np
from PIL import Image

LOADED = "document.images.length && [...document.images].every(image => image.naturalWidth > 0)"


def visit(page, release, address=""):
    page.goto(f"{(release.folder / 'report.html').as_uri()}#{address}")
    page.wait_for_function(LOADED)


def look_at(page, release, id):
    visit(page, release, id)
    page.wait_for_selector("#question dl")
    page.wait_for_function(LOADED)


def pixels(locator):
    return np.asarray(Image.open(BytesIO(locator.screenshot())).convert("RGB")).astype(int)


def tinted(page):
    """Where the evidence changes the enlarged picture."""
    picture = page.locator("#question .picture")
    with_evidence = pixels(picture)
    page.uncheck("#question [type=checkbox]")
    return np.abs(with_evidence - pixels(picture)).max(axis=2) > 8
