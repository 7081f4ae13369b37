"""How data sets lay out their files.

A pattern matches the end of a file's path. Files belong together if their `group`, `place` and `when` agree.
"""

from dataclasses import dataclass, field
from typing import Literal

from geoexam.sources.datasets.palettes import Palette, colour

LabelForm = Literal["mask", "merged_mask", "dota", "xml", "coco", "yolo", "xview2", "geojson"]


@dataclass(frozen=True)
class DatasetLayout:
    example: str
    images: tuple[str, ...]
    """This and `labels` are in order of preference, for an image that comes in several forms."""
    labels: tuple[str, ...]
    form: LabelForm
    public: str | None = None
    """The name of the public training set, where the layout is one's own."""
    palette: Palette = field(default_factory=dict)
    bands: tuple[str, ...] | None = None
    gsd_m: float | None = None
    dsm: str | None = None
    nir: str | None = None
    renamed: dict[str, str] = field(default_factory=dict)
    cover_only: bool = False


_PICTURE = r"\.(png|jpe?g|tiff?|bmp|jp2)"
_LOSSLESS = r"\.(png|tiff?|bmp)"
_PLACE = r"(?P<place>[^/]+)"


def _under(folders: str, ending: str) -> str:
    return rf"^(?P<group>.*)/({folders})/(?P<place>.+?){ending}"


_IMAGE_FOLDERS = "images?|imgs?|img_dir|JPEGImages"
_IMAGES = _under(_IMAGE_FOLDERS, _PICTURE)
_EXTRAS = {"dsm": _under("dsm", r"(_dsm)?\.tiff?"), "nir": _under("nir", f"(_nir)?{_PICTURE}")}


def _general(example: str, labels: str, form: LabelForm, images: str = _IMAGES) -> DatasetLayout:
    return DatasetLayout(example, (images,), (labels,), form, dsm=_EXTRAS["dsm"], nir=_EXTRAS["nir"])


def _with_text_files(example: str, folders: str, ending: str, form: LabelForm) -> DatasetLayout:
    """Each image's file is in one of `folders`, or else beside it."""
    outside = rf"^(?!.*/({_IMAGE_FOLDERS}|{folders}|dsm|nir)/)(?P<place>.+?)"
    images, labels = (_IMAGES, outside + _PICTURE), (_under(folders, ending), _under(_IMAGE_FOLDERS, ending))
    return DatasetLayout(example, images, (*labels, outside + ending), form, dsm=_EXTRAS["dsm"], nir=_EXTRAS["nir"])


def _numbered(names: str) -> Palette:
    return dict(enumerate(names.split(), start=1))


def _renaming(**classes: str) -> dict[str, str]:
    return {spelling: name for name, spellings in classes.items() for spelling in spellings.split()}


_ISPRS = {
    colour(255, 255, 255): "impervious_surface",
    colour(0, 0, 255): "building",
    colour(0, 255, 255): "grassland",
    colour(0, 255, 0): "tree",
    colour(255, 255, 0): "car",
    colour(255, 0, 0): "background",
}
_SECOND = {
    colour(0, 0, 255): "water",
    colour(128, 128, 128): "background",  # "Non-vegetated ground" is paved or bare.
    colour(0, 128, 0): "grassland",
    colour(0, 255, 0): "tree",
    colour(128, 0, 0): "building",
    colour(255, 0, 0): "pitch",
}
_DIOR = _renaming(
    baseball_field="baseballfield",
    basketball_court="basketballcourt",
    golf_course="golffield",
    running_track="groundtrackfield",
    storage_tank="storagetank",
    tennis_court="tenniscourt",
    train_station="trainstation",
)
# Models of aircraft are too alike to be called absent one by one, and "other-airplane" may be any of them.
_FAIR1M = _renaming(
    aircraft="boeing737 boeing747 boeing777 boeing787 c919 a220 a321 a330 a350 arj21 other_airplane",
    ship="passenger_ship motorboat fishing_boat tugboat engineering_ship liquid_cargo_ship dry_cargo_ship warship "
    "other_ship",
    vehicle="small_car bus cargo_truck dump_truck van trailer tractor excavator truck_tractor other_vehicle",
)
_POTSDAM = r"potsdam_0?(?P<group>\d+)_0?(?P<place>\d+)"
_VAIHINGEN = r"/top_mosaic_09cm_(?P<place>area\d+)\.tif"
_XVIEW2 = r"/(?P<place>[^/]+)_(?P<when>pre|post)_disaster"
_SPACENET7 = r"/global_monthly_(?P<when>\d{4}_\d\d)_mosaic_(?P<place>[^/]+?)"

LAYOUTS = {
    "masks": _general(
        "images/a.png and masks/a.png", _under("masks?|labels?|ann_dir", f"(_mask|_label)?{_LOSSLESS}"), "mask"
    ),
    "voc": _with_text_files("JPEGImages/a.jpg and Annotations/a.xml", "annotations?|labels?", r"\.xml", "xml"),
    "yolo": _with_text_files("images/a.jpg, labels/a.txt, and data.yaml or classes.txt", "labels?", r"\.txt", "yolo"),
    "coco": _general(
        "a COCO JSON file and the images that it names", r"\.json", "coco", rf"^(?!.*/(dsm|nir)/).*{_PICTURE}"
    ),
    "dota": DatasetLayout(
        "images/P0001.png and labelTxt/P0001.txt",
        (rf"/images/(.*/)?{_PLACE}{_PICTURE}",),
        (rf"/labelTxt[^/]*/((?![^/]*hbb)[^/]*/)*{_PLACE}\.txt", rf"/(labelTxt[^/]*|annfiles)/(.*/)?{_PLACE}\.txt"),
        "dota",
        "DOTA",
        renamed=_renaming(running_track="ground_track_field", football_field="soccer_ball_field"),
    ),
    "dior": DatasetLayout(
        "JPEGImages-trainval/00001.jpg and Annotations/00001.xml",
        (rf"/JPEGImages[^/]*/{_PLACE}\.jpg",),
        (rf"/Oriented Bounding Boxes/{_PLACE}\.xml", rf"/Annotations/(Horizontal[^/]*/)?{_PLACE}\.xml"),
        "xml",
        "DIOR",
        renamed=_DIOR,
    ),
    "fair1m": DatasetLayout(
        "images/0.tif and labelXml/0.xml",
        (_under("images", _PICTURE),),
        (_under("labelXmls?", r"\.xml"),),
        "xml",
        "FAIR1M",
        renamed=_FAIR1M,
    ),
    "loveda": DatasetLayout(
        "Train/Urban/images_png/1366.png and Train/Urban/masks_png/1366.png",
        (_under("images_png", r"\.png"),),
        (_under("masks_png", r"\.png"),),
        "mask",
        "LoveDA",
        _numbered("background building road water bare forest cropland"),
        gsd_m=0.3,
    ),
    "potsdam": DatasetLayout(
        "top_potsdam_2_10_RGBIR.tif and top_potsdam_2_10_label.tif",
        (rf"/top_{_POTSDAM}_RGBIR\.tif", rf"/top_{_POTSDAM}_RGB\.tif"),
        (rf"/top_{_POTSDAM}_label\.tif",),
        "mask",
        "ISPRS Potsdam",
        _ISPRS,
        ("red", "green", "blue", "nir"),
        0.05,
        rf"/dsm_{_POTSDAM}\.tif",
    ),
    "vaihingen": DatasetLayout(
        "top/top_mosaic_09cm_area1.tif, and a mask of that name outside top/",
        (f"/top{_VAIHINGEN}",),
        (f"(?<!/top){_VAIHINGEN}",),
        "mask",
        "ISPRS Vaihingen",
        _ISPRS,
        ("nir", "red", "green"),
        0.09,
        r"/dsm_09cm_matching_(?P<place>area\d+)\.tif",
    ),
    "gid15": DatasetLayout(
        "img_dir/train/a.tif and ann_dir/train/a_15label.png",
        (_under("img_dir", _PICTURE),),
        (_under("ann_dir", r"_15label\.png"),),
        "mask",
        "GID-15",
        # Garden plots, the eighth class, are orchards: neither plainly farmland nor forest.
        _numbered(f"{'built_up ' * 4}{'cropland ' * 3}background forest {'grassland ' * 3}{'water ' * 3}"),
    ),
    "xview2": DatasetLayout(
        "images/a_00000001_pre_disaster.png and labels/a_00000001_pre_disaster.json",
        (rf"/images{_XVIEW2}{_PICTURE}",),
        (rf"/labels{_XVIEW2}\.json",),
        "xview2",
        "xView2",
    ),
    "second": DatasetLayout(
        "im1/00003.png, im2/00003.png, label1/00003.png and label2/00003.png",
        (rf"^(?P<group>.*)/im(?P<when>[12])/{_PLACE}\.png",),
        (rf"^(?P<group>.*)/label(?P<when>[12])/{_PLACE}\.png",),
        "mask",
        "SECOND",
        _SECOND,
        cover_only=True,  # Only what changed is labelled, which may be part of a building.
    ),
    "miniucd": DatasetLayout(
        "train/image/2017/9/a.png and train/mask_merge/2017_2018/9/a.png",
        (r"^(?P<group>.*)/image/(?P<when>\d{4})/(?P<place>.+)\.png",),
        (r"^(?P<group>.*)/mask_merge/(?P<when>\d{4})_(?P<also>\d{4})/(?P<place>.+)\.png",),
        "merged_mask",
        "Hi-UCD mini",
        _numbered("water grassland building greenhouse road bridge background bare forest"),
        gsd_m=0.1,
    ),
    "spacenet7": DatasetLayout(
        "images/global_monthly_2018_01_mosaic_A.tif and labels/global_monthly_2018_01_mosaic_A_Buildings.geojson",
        (rf"/images_masked{_SPACENET7}\.tif", rf"/images{_SPACENET7}\.tif"),
        (rf"/labels{_SPACENET7}_Buildings\.geojson", rf"/labels_match{_SPACENET7}_Buildings\.geojson"),
        "geojson",
        "SpaceNet 7",
    ),
}
