"""Water, vegetation and burn, read from one date's pixels or from two. To change a threshold is to change keys."""

from collections.abc import Mapping
from functools import cached_property

import cv2
import numpy as np

from geoexam.facts import Drop
from geoexam.geo import bands, quality
from geoexam.geo.chips import Whole
from geoexam.geo.display import choose_stretch, stretched
from geoexam.io.memory import unmap
from geoexam.programs.masks import Mask, at_least_wide, closed, grown, parts_with
from geoexam.records import Chip, Stretch

SURFACES = ("water", "vegetation", "bare", "land")
_HAZE_BESIDE_BLUE = {"blue": 1.0, "green": 0.8, "red": 0.62, "nir": 0.42}
"""The most haze that a band can have, as a share of the blue band's: air scatters short waves most."""
_DARKEST_GROUND = {"blue": 0.012, "green": 0.022, "red": 0.012, "nir": 0.005}
_LEAST_WATER_M, _WIDEST_ROAD_M, _WIDEST_RUNWAY_M = 50, 24, 80
_LONGEST_SHADOW_M = 1500
_LEAST_FIRE_M2 = 1.5e6
"""A dark ploughed field has the spectrum of a burn, but not the size."""
_CLOSED_CANOPY = 80
"""The least NDVI, in hundredths, of half of a scene."""
_NIR_GAIN = 1.83
"""Near infrared is shown this much darker, so that a pixel turns red where its NDVI passes 0.29."""


def _contrast(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    total = one + other
    return np.divide(one - other, np.maximum(total, np.float32(1e-4), out=total), out=total)


def _least_around(values: np.ndarray, across: int) -> np.ndarray:
    return cv2.erode(values, np.ones((across, across), np.uint8))


def _most_around(values: np.ndarray, across: int) -> np.ndarray:
    return cv2.dilate(values, np.ones((across, across), np.uint8))


class Surfaces:
    """One date's surfaces, on all of a file of evidence. `labels` are land cover classes, pixel for pixel."""

    def __init__(self, whole: Whole, chip: Chip, labels: Mapping[str, np.ndarray] | None = None) -> None:
        self.whole, self.labels, self.gsd_m = whole, labels or {}, chip.gsd_m
        self._bands = {role: (index, chip.scales[index], chip.offsets[index]) for index, role in enumerate(chip.bands)}
        self.is_calibrated = all(self._bands[role][1] for role in bands.OPTICAL if role in self._bands)

    def has(self, *roles: str) -> bool:
        return set(roles) <= self._bands.keys()

    def _band(self, role: str) -> np.ndarray:
        index, scale, offset = self._bands[role]
        band = np.multiply(self.whole.values[index], np.float32(scale or 1), dtype=np.float32, casting="unsafe")
        unmap(self.whole.values)
        return np.add(band, np.float32(offset), out=band)

    def _sample(self, role: str) -> np.ndarray:
        step = max(1, min(self.whole.quality.shape) // 400)
        is_seen = self.whole.quality[::step, ::step] < quality.CLOUD
        return self.whole.values[self._bands[role][0], ::step, ::step][is_seen]

    def _percentiles(self, role: str, *ranks: float) -> list[float]:
        (_, scale, offset), sample = self._bands[role], self._sample(role)
        found = np.percentile(sample, ranks, method="lower") if sample.size else np.zeros(len(ranks))
        return [float(value) * (scale or 1) + offset for value in found]

    @cached_property
    def haze(self) -> dict[str, float]:
        """The reflectance that the air adds to each band, from the darkest ground. A desert has none dark enough."""
        dark = {role: self._percentiles(role, 0.2)[0] for role in _HAZE_BESIDE_BLUE if self.has(role)}
        is_hazy = self.is_calibrated and self.has("blue", "red") and dark["blue"] > 0.75 * dark["red"]
        blue = min(dark["blue"] - _DARKEST_GROUND["blue"], 0.2) if is_hazy else 0
        return {
            role: round(max(0, min(value - _DARKEST_GROUND[role], _HAZE_BESIDE_BLUE[role] * blue)), 4)
            for role, value in dark.items()
        }

    def without_haze(self, role: str) -> np.ndarray:
        band = self._band(role)
        band -= np.float32(self.haze.get(role, 0))
        return np.maximum(band, np.float32(0.001), out=band)

    @cached_property
    def white(self) -> float:
        """The reflectance shown as white. It follows the scene, so that neither forest nor desert is washed out."""
        roles = [role for role in bands.TRUE_COLOUR if self.has(role)]
        bright = max((self._percentiles(role, 85)[0] - self.haze[role] for role in roles), default=0.17)
        return round(min(max(3.6 * bright, 0.36), 1.4), 2)

    def stretch(self, role: str, white: float) -> Stretch:
        _, scale, offset = self._bands[role]
        if not (scale and self.is_calibrated):
            # Eight-bit satellite bands that come with near infrared are the sensor's numbers, not a picture.
            is_picture = self.whole.values.dtype == np.uint8 and not (self.has("nir") and self.gsd_m > 5)
            return choose_stretch(role, self._sample(role), None, 0, is_picture)
        low = self.haze.get(role, 0) - offset
        high = low + white * (_NIR_GAIN if role == "nir" else 1)
        return Stretch(low=round(low / scale, 4), high=round(high / scale, 4), curve="soft")

    def brightness(self, roles: tuple[str, ...]) -> np.ndarray:
        """Of the picture that these bands make."""
        shown = [stretched(self.whole.values[self._bands[role][0]], self.stretch(role, self.white)) for role in roles]
        return cv2.cvtColor(cv2.merge(shown), cv2.COLOR_RGB2GRAY) if len(shown) == 3 else shown[0]

    @cached_property
    def shades(self) -> np.ndarray:
        """A number for each pixel's false colour as it is shown, with five bits of each band."""
        found = np.zeros(self.whole.quality.shape, np.uint16)
        for role in bands.FALSE_COLOUR:
            found = found << 5 | stretched(self.whole.values[self._bands[role][0]], self.stretch(role, self.white)) >> 3
        return found

    @cached_property
    def hidden(self) -> np.ndarray:
        """Cloud, smoke, snow and gaps. Quality bands miss smoke, and many files have none, so the pixels count too."""
        flagged = self.whole.quality != quality.CLEAR
        if not self.has("green", "red"):
            return flagged
        across = max(5, round(110 / self.gsd_m) | 1)
        return flagged | (self._veiled(across) if self.is_calibrated else self._clouded_in_a_picture(across))

    def _veiled(self, across: int) -> np.ndarray:
        shortest = "blue" if self.has("blue") else "green"
        blue, red = self.without_haze(shortest), self.without_haze("red")
        usual_blue, usual_red = (self._percentiles(role, 50)[0] - self.haze[role] for role in (shortest, "red"))
        veiled = at_least_wide((blue > max(0.2, 2.5 * usual_blue)) & (blue > 0.85 * red), max(3, across * 2 // 3))
        if self.has("blue"):
            # A veil lifts even the darkest pixel around, which roofs and roads, with their shadows, do not.
            bluest = min(0.68, max(0.5, usual_blue / max(usual_red, 0.01) + 0.1))
            is_blue = _least_around(blue - np.float32(bluest) * red, across) > 0.01
            veiled |= is_blue & (_least_around(blue, across) > min(0.075, max(0.05, usual_blue + 0.01)))
        if self.has("nir"):  # Water is blue too, but darker in near infrared than cloud or snow.
            veiled &= self.without_haze("nir") > np.minimum(0.9 * red, 0.25)
        return grown(veiled, across)

    def _clouded_in_a_picture(self, across: int) -> np.ndarray:
        """Without reflectance, a cloud's shadow cannot be told from water, so all dark ground near one is in doubt."""
        is_picture = self.whole.values.dtype == np.uint8
        roles = [role for role in bands.TRUE_COLOUR if self.has(role)]
        whites = [self._band(role) > (210 if is_picture else 2 * self._percentiles(role, 50)[0]) for role in roles]
        cloud = at_least_wide(np.all(whites, axis=0), across * 3 // 2)
        if not (cloud.any() and self.has("nir")):
            return grown(cloud, across)
        return grown(cloud, across) | (grown(cloud, round(_LONGEST_SHADOW_M / self.gsd_m)) & grown(self.dryness < 60))

    def _seen(self, sure: np.ndarray, possible: np.ndarray) -> Mask:
        return Mask(sure & ~self.hidden, grown(possible | sure) | self.hidden)

    def _require_near_infrared(self) -> None:
        if not self.has(*bands.FALSE_COLOUR):
            raise Drop("no_near_infrared")

    @cached_property
    def greenness(self) -> np.ndarray:
        """NDVI in hundredths."""
        self._require_near_infrared()
        return np.rint(100 * _contrast(self.without_haze("nir"), self.without_haze("red"))).astype(np.int8)

    @cached_property
    def dryness(self) -> np.ndarray:
        """Near infrared, from 0 for black to about 100 for sunlit land."""
        self._require_near_infrared()
        if self.is_calibrated:
            dark, light = 0.0, 0.25
        else:
            dark, light = self._percentiles("nir", 0.5, 80)
        return np.clip((self.without_haze("nir") - np.float32(dark)) * (100 / max(light - dark, 1e-6)), 0, 255).astype(
            "u1"
        )

    @cached_property
    def water(self) -> Mask:
        dryness = self.dryness
        sure, possible = self._water_in_reflectance() if self.is_calibrated else self._water_in_a_picture()
        # Shadows of trees, towers and cliffs are dark too, but narrow or rough. Water has a wide, smooth middle.
        across = max(3, round(_LEAST_WATER_M / self.gsd_m) | 1)
        if self.gsd_m < 4:  # Asphalt is resolved, and as dark and smooth as water.
            sure = at_least_wide(sure, round(_WIDEST_ROAD_M / self.gsd_m))
            across = round(_WIDEST_RUNWAY_M / self.gsd_m) | 1
        smooth = _most_around(dryness, 3) - _least_around(dryness, 3) <= 10
        likely, sure = sure, parts_with(sure, at_least_wide(sure & smooth, across), 2 * across**2)
        # A channel under a pixel wide is only a dark line.
        beside = _least_around(_most_around(dryness, 5), 5)
        possible |= likely | ((dryness < 0.55 * beside) & (dryness < 55) & (self.greenness < 55))
        # The shadows of a town's streets are small, and nowhere wide or much like water.
        across = min(across, 7)
        seeds = at_least_wide(possible, across) | at_least_wide(likely, 3)
        possible = parts_with(possible, seeds) | parts_with(possible, possible, 6 * across**2)
        if "water" in self.labels:
            sure &= self.labels["water"] | ~self.labels["dry"]
            possible |= self.labels["water"]
        return self._seen(sure, possible)

    def _water_in_reflectance(self) -> tuple[np.ndarray, np.ndarray]:
        green, red, nir = (self._band(role) for role in ("green", "red", "nir"))
        ndwi, ndvi, dryness = _contrast(green, nir), _contrast(nir, red), self.dryness
        # Haze is left in, since it is most of the signal of clear water. It lifts shadows too, hence the higher bar.
        is_hazy = self.haze["green"] > 0.005
        clear = (ndwi > (0.26 if is_hazy else 0.16)) & (dryness < 36)
        clear &= (self.greenness < -10) | (dryness < (5 if is_hazy else 8))
        muddy = (ndvi < -0.12) & (red > 0.09) & (ndwi > -0.04) & (dryness < 64)
        # A flooded marsh is mostly water, with a speckle of reeds. The gaps between the speckles are marsh too.
        reeds = (dryness < 32) & (self.greenness > -10) & ~clear
        speckled = closed(reeds, max(3, round(90 / self.gsd_m)))
        marsh = closed(at_least_wide(speckled, max(5, round(130 / self.gsd_m))), round(400 / self.gsd_m))
        sure = (clear | muddy) & ~speckled & ~marsh
        possible = (_contrast(self.without_haze("green"), self.without_haze("nir")) > -0.1) & (dryness < 70)
        possible |= (self.greenness < -3) | ((dryness < 32) & (self.greenness < 55))
        # The thickest mud has the spectrum of soil, and is known only by the water that it runs into.
        silt = (ndvi < 0.1) & (red > 0.09) & (red > green) & (dryness < 110)
        possible |= parts_with(silt, at_least_wide(muddy & silt, 5), 4e5 / self.gsd_m**2) if muddy.any() else False
        if swir := self._swir:
            sure &= self._band(swir) < 0.07
            possible &= self._band(swir) < 0.14
            possible |= (self._band(swir) < 0.6 * green) & (self.greenness < 50)
        return sure, possible | (dryness < 20)

    def _water_in_a_picture(self) -> tuple[np.ndarray, np.ndarray]:
        """The balance of such values differs from one file to the next, so the file's own range decides."""
        dark, light = self._percentiles("nir", 0.5, 80)
        green, nir = self._band("green"), self._band("nir")
        if dark > 0.45 * light:  # All land, or nearly all water: the range says nothing of either.
            return np.zeros(nir.shape, bool), green > 0.8 * nir
        ndwi = _contrast(green, nir)
        return (self.dryness < 36) & (ndwi > 0.04), (self.dryness < 50) | ((ndwi > 0.1) & (self.dryness < 75))

    @cached_property
    def vegetation(self) -> Mask:
        greenness = self.greenness
        if self.is_calibrated:
            sure, possible = (greenness >= 48) & (self.dryness > 48), (greenness > 30) & (self.dryness > 12)
        else:  # No one index holds from year to year, so leaves must be both green and bright in near infrared.
            leafy = _contrast(self._band("green"), self._band("red"))
            sure = (greenness >= 25) & (leafy > 0.03) & (self.dryness > 60)
            possible = ((greenness > 10) | (leafy > 0.02)) & (self.dryness > 25)
        if "water" in self.labels:
            sure &= ~self.labels["water"]
            possible |= self.labels["forest"] & (greenness > 20)
        return self._seen(sure & ~self.water.sure, possible & ~self.water.sure)

    @property
    def land(self) -> Mask:
        return ~self.water

    @property
    def bare(self) -> Mask:
        return ~(self.water | self.vegetation)

    @cached_property
    def gap(self) -> Mask:
        """Openings in a closed canopy. Undergrowth keeps a felled patch green, so it is judged by the forest."""
        canopy = np.percentile(self.greenness[::2, ::2], 50, method="lower")
        if not self.is_calibrated or canopy < _CLOSED_CANOPY:
            raise Drop("no_closed_canopy")
        sure = at_least_wide((self.greenness <= canopy - 20) & (self.dryness > 60), 3)
        return self._seen(sure, self.greenness <= canopy - 12)

    @property
    def scar(self) -> Mask:
        """What looks burnt on one date alone. No question asks about it; it shows whether one needs both dates."""
        return Mask((self.dryness < 48) & ~self.water.sure, (self.dryness < 60) & ~self.water.sure)

    @property
    def _swir(self) -> str | None:
        return next((role for role in ("swir16", "swir22") if self.has(role)), None)


Part = tuple[Surfaces, tuple[slice, slice]]
"""A date's surfaces, and the rows and columns that it shares with the other dates."""


def gained(surface: str, before: Part, after: Part) -> Mask:
    """Where a surface is on the one date and not on the other. Read backwards, it is a loss."""
    old, new = (getattr(surfaces, surface)[where] for surfaces, where in (before, after))
    index, step = ("greenness", 1) if surface == "vegetation" else ("dryness", -1)
    was, now = (getattr(surfaces, index)[where].astype(np.int16) for surfaces, where in (before, after))
    # Marsh and shore are uncertain on both dates. Where they look the same on both, they have not changed.
    moved = step * (now - was) > 12 if surface in ("water", "vegetation") else np.True_
    hidden = before[0].hidden[before[1]] | after[0].hidden[after[1]]
    sure = at_least_wide(new.sure & ~old.possible & moved, 3)
    return Mask(sure, grown(new.possible & ~old.sure & moved) | hidden)


def burnt(before: Part, after: Part) -> Mask:
    dates = before[0], after[0]
    swir = next((role for role in ("swir22", "swir16") if all(one.has(role) for one in dates)), None)
    if swir is None or not all(one.is_calibrated and one.has(*bands.FALSE_COLOUR) for one in dates):
        raise Drop("burn_needs_shortwave_reflectance")

    def on_both(role: str) -> list[np.ndarray]:
        return [surfaces.without_haze(role)[where] for surfaces, where in (before, after)]

    # A band at a time, since each is four bytes a pixel.
    (old_nir, nir), (old, new) = on_both("nir"), on_both(swir)
    light = np.float32(min(1, np.percentile((nir / old_nir)[::4, ::4], 75, method="lower")))  # Smoke dims everything.
    # Fire darkens the near infrared more than the short-wave; shadow and flood do the reverse. Mud is redder.
    is_charred = _contrast(old_nir, old) - _contrast(nir, new) > (0.15 if swir == "swir22" else 0.06)
    is_charred &= (nir < 0.125) & (new > 0.045) & (nir / (light * old_nir) < 0.66)
    is_darker = nir / (light * old_nir) < 0.8
    old, new = on_both("red")
    is_charred &= new < old + 0.015
    hidden = before[0].hidden[before[1]] | after[0].hidden[after[1]]
    if all(one.has("blue") for one in dates):  # The shadow of smoke dims the blue most, and char the near infrared.
        old, new = on_both("blue")
        is_charred &= new / old > 1.25 * nir / old_nir
    by_smoke = grown(hidden, round(200 / after[0].gsd_m))  # There, its shadow is seen through its thin edge.
    sure = at_least_wide(is_charred & ~by_smoke, 3)
    if not parts_with(sure, sure, _LEAST_FIRE_M2 / after[0].gsd_m ** 2).any():
        raise Drop("no_large_fire")
    return Mask(sure, grown(is_darker | sure) | hidden)
