"""A class mask as land cover and as objects."""

from pathlib import Path

import numpy as np
import shapely
from rasterio import features
from rasterio.enums import ColorInterp
from shapely.geometry import shape

from geoexam.errors import InputError
from geoexam.prompts import Vocabulary
from geoexam.sources.datasets.label_formats import Annotations
from geoexam.sources.datasets.orientation import turn_of, turned
from geoexam.sources.datasets.palettes import COLOUR, Palette, colour
from geoexam.sources.own.label_files import patch_tags
from geoexam.sources.own.legends import IGNORE_VALUES, is_class, is_unseen
from geoexam.sources.raster_files import open_picture, require_fits_memory
from geoexam.sources.snapshots import Feature

_UNCOUNTABLE = {
    **dict.fromkeys(("road", "roads", "impervious_surface", "impervious_surfaces", "pavement"), "built_up"),
    "tree": "forest",  # Crowns run together in a mask.
}
_BUILT = ("building", "bridge", "greenhouse", "pitch", "car")


class MaskReader:
    def __init__(self, palette: Palette, vocabulary: Vocabulary, cover_only: bool) -> None:
        named = {code: vocabulary.canonical(name) for code, name in palette.items()}
        self._palette = {code: name for code, name in named.items() if not is_unseen(name)}
        self._unseen = [code for code in (*named, *IGNORE_VALUES) if code not in self._palette]
        names = sorted(set(filter(is_class, self._palette.values())))
        if not names:
            raise InputError("The palette names no class but background. Name those that the masks mark.")
        covers = {name: name if vocabulary[name].cover else _UNCOUNTABLE.get(name) for name in names}
        self._objects = [] if cover_only else [name for name in names if not covers[name]]
        # A mask of buildings alone says nothing of the land between them.
        built = {name: "built_up" for name in names if name in _BUILT} if any(covers.values()) else {}
        self._covers = {name: cover for name, cover in covers.items() if cover} | built
        self.legend = dict(enumerate(sorted(set(self._covers.values())), start=1))
        self.has_found_labels = False

    def read(self, path: Path, band: int | None) -> tuple[Annotations, np.ndarray | None]:
        """The objects, and the land cover as numbers of `legend` with 0 for none."""
        codes = self._codes(path, band)

        def where(names: list[str]) -> np.ndarray:
            return np.isin(codes, [code for code, name in self._palette.items() if name in names])

        found = Annotations(classes=set(self._objects), size=(codes.shape[1], codes.shape[0]))
        if self._objects:
            unseen = shapely.STRtree(patches(np.isin(codes, self._unseen)))
            found.objects = [
                Feature(name, patch.simplify(1), patch_tags(is_clipped=unseen.query(patch, "intersects").size > 0))
                for name in self._objects
                for patch in patches(where([name]))
            ]
            found.unsure = patches(~where(list(self._palette.values())))
        cover = np.zeros(codes.shape, np.uint8)
        for number, kind in self.legend.items():
            cover[where([name for name, own in self._covers.items() if own == kind])] = number
        self.has_found_labels |= bool(found.objects or cover.any())
        return found, cover if cover.any() else None

    def _codes(self, path: Path, band: int | None) -> np.ndarray:
        with open_picture(path) as mask:
            require_fits_memory(mask)
            if band is not None:
                if mask.count < 2:
                    raise InputError(f"{path} has one band, not one for each date. Check --layout.")
                return turned(mask.read(band + 1), turn_of(mask))
            values = turned(mask.read(mask.indexes[:3] if mask.count >= 3 else [1]), turn_of(mask))
            table = mask.colormap(1) if mask.colorinterp[0] == ColorInterp.palette else None
        if min(self._palette) < COLOUR:
            if (values != values[0]).any():
                raise InputError(f"{path} is in colour. Give --palette as colours, as in '#ff0000=building'.")
            return values[0]
        if table:
            return np.array([colour(*table[index][:3]) for index in range(len(table))], np.int32)[values[0]]
        red, green, blue = np.broadcast_to(values, (3, *values.shape[1:])).astype(np.int32)
        return COLOUR | red << 16 | green << 8 | blue


def patches(mask: np.ndarray) -> list[shapely.Geometry]:
    return [shape(patch) for patch, _ in features.shapes(mask.view(np.uint8), mask)] if mask.any() else []
