"""The frozen, typed records that pass between stages and into a release."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from geoexam.io.packing import SHARED, packed_when_read

GeoJSON = Annotated[dict[str, Any], "a GeoJSON geometry in WGS 84 longitude and latitude"]
When = Annotated[str | None, "ISO 8601, as precise as is known (2018, 2018-06, a day, an instant); None if unrecorded"]
Bounds = Annotated[tuple[float, float, float, float], "left, bottom, right, top"]
Nominal = Annotated[
    tuple[Literal["position", "scale"], ...],
    "What the image does not say, and a nominal grid stands in for. With `position`, the CRS and bounds are no place "
    "on Earth and north is unknown. With `scale`, a metre is a pixel, and no size may be stated",
]

Key = bool | str | tuple[str, ...] | tuple[float, float, float, float]
Split = Literal["dev", "test"]
Method = Literal["label_driven", "model_assisted", "gpt_collaboration"]
Format = Literal["single_choice", "multi_choice", "true_false", "fill_blank", "short_answer", "box", "mask"]
KeySource = Literal["computed", "model_written", "disputed"]
Level = Literal["easy", "medium", "hard"]
Flaw = Literal["gaussian_noise", "salt_and_pepper", "stripes", "blur", "low_resolution"]
Theme = Literal[
    "objects",
    "land_cover",
    "land_use",
    "elevation",
    "height",
    "population",
    "co2",
    "night_lights",
    "landmarks",
    "disasters",
    "map",
]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True)


def absent() -> Any:
    """The default of a field that format 1 lacks. It is not written while unset, so older records keep their hashes."""
    return Field(None, exclude_if=lambda value: value is None)


class City(Record):
    id: str
    name: str
    country: str = ""
    reason: str = ""
    area: GeoJSON
    split: Split | None = absent()
    """Of all its ground. None where ground cells decide, and for a data set whose images have no position."""


class Band(Record):
    """Where one band lies, and how its stored numbers become physical ones: `stored * scale + offset`."""

    href: str
    """Relative to the workspace for its own files; never a signed URL."""
    index: int = 1
    scale: float | None = None
    """None where the band is uncalibrated."""
    offset: float = 0.0
    nodata: float | None = None


class Scene(Record):
    """One STAC item, reduced to what reading and crediting it takes."""

    id: str
    provider: str
    collection: str
    sensor: str
    datetime: When
    license: str
    credit: str = ""
    footprint: GeoJSON
    crs: str
    transform: tuple[float, float, float, float, float, float]
    """The affine transform of the finest band, in `crs`."""
    bands: dict[str, Band]
    """By role: red, nir, vv, scl and so on."""
    dataset: str | None = None
    """The labelled data set that it comes from. Its "city" is then that data set, and names no place."""
    exposed_to: str | None = None
    """The public training set that holds this image, so that models may have seen it."""
    nominal: Nominal = ()


class Layer(Record):
    """A snapshot of labels: GeoJSON features, or a one-band GeoTIFF."""

    name: str
    theme: Theme
    path: str
    """Relative to the workspace."""
    digest: str
    classes: tuple[str, ...] = ()
    legend: dict[int, str] | None = None
    """For a raster of classes, the class of each pixel value."""
    unit: str | None = None
    """For measurements, what one value is."""
    date: When = None
    license: str
    credit: str = ""
    extent: GeoJSON
    complete: GeoJSON | None = None
    """Where no object of these classes is missing."""
    complete_by: str | None = None
    """Who or what vouches for `complete`."""
    point_size_m: float | None = None

    @property
    def is_raster(self) -> bool:
        return self.path.endswith(".tif")


class CityInputs(Record):
    """Everything that one city's questions are made from."""

    city: City
    scenes: tuple[Scene, ...] = ()
    layers: tuple[Layer, ...] = ()
    missing: tuple[str, ...] | None = absent()
    """The sources that failed, so that some or all of what they give is lacking."""


class Stretch(Record):
    """How a band's stored numbers become display values; `low` and `high` are stored numbers."""

    low: float
    high: float
    curve: Literal["linear", "soft", "log"] = "linear"


class Chip(Record):
    """A square of source pixels, north up in a projection whose units are ground metres."""

    scene: str
    other_scenes: tuple[str, ...] = ()
    """Further scenes of the same day, where the chip crosses a tile edge."""
    provider: str
    sensor: str
    datetime: When
    crs: str
    bounds: Bounds
    gsd_m: float
    license: str
    credit: str = ""
    bands: tuple[str, ...]
    scales: tuple[float | None, ...]
    offsets: tuple[float, ...]
    resampled: bool = False
    pixels: str = ""
    """The GeoTIFF of `bands` and then a quality band, relative to the release."""
    dataset: str | None = None
    exposed_to: str | None = None
    nominal: Nominal = ()
    """These three are its scene's."""
    part_of: Bounds | None = absent()
    """The bounds of `pixels`, where that holds more than the chip. Wide views overlap, so they share one file."""

    @property
    def side_px(self) -> int:
        return round((self.bounds[2] - self.bounds[0]) / self.gsd_m)


class Panel(Record):
    """One chip as displayed."""

    chip: int = 0
    bands: tuple[str, ...]
    stretch: tuple[Stretch, ...]
    flaw: Flaw | None = None
    seed: int = 0


class Mark(Record):
    """A box drawn around an object, or with no object, the outline of the evidence's region."""

    colour: Literal["yellow", "magenta"]
    object: str | None = None


class View(Record):
    """The recipe of one image: one panel, two side by side, or four in a 2x2 grid in reading order."""

    size_px: int
    """The side of one panel."""
    panels: tuple[Annotated[Panel, SHARED], ...]
    marks: tuple[Mark, ...] = ()
    orientation: int | None = absent()
    """Of a program's view, as three bits: 1 mirrors left and right, 2 top and bottom, and then 4 swaps the axes."""
    crop: tuple[int, int, int, int] | None = absent()
    """Where it shows only a patch of its chip: left, top, right and bottom, in pixels of the first view.

    For a sheet of photographs, it is the whole view that they are cut from.
    """


class MappedObject(Record):
    id: str
    label_class: str | None = None
    """Where it is not the class of the evidence as a whole."""
    geometry: GeoJSON
    size_m: float | None = None
    """For a point, the diameter that it is taken to have."""
    label: GeoJSON | None = None
    """Where `geometry` is a model's mask, the label that it was fitted to."""
    tags: dict[str, str] = {}
    chip: int | None = absent()
    """The number of the date that it is labelled on, where that is not the first."""
    doubtful: bool | None = absent()
    """Its source cannot vouch for it. A program takes it for a possible rival, and never asks about it."""


if TYPE_CHECKING:
    MappedObjects = Sequence[MappedObject]
else:
    MappedObjects = packed_when_read(MappedObject)


class Grid(Record):
    """The cells of a label raster under one chip, on the raster's own grid."""

    theme: Theme
    chip: int = 0
    crs: str
    bounds: Bounds
    legend: dict[int, str] | None = None
    unit: str | None = None
    date: When = None
    pixels: str
    """A one-band GeoTIFF, relative to the release, with NaN for no data."""


class LabelSource(Record):
    name: str
    digest: str
    date: When
    gap_days: int | None
    """Between labels and imagery; None where either is undated."""
    license: str
    credit: str = ""
    complete_by: str | None = None
    moved_m: tuple[float, float] | None = absent()
    """East and north: how far the labels were moved to lie on their objects in this image."""


class Prior(Record):
    """A picture that the writing model saw and the examinee does not."""

    caption: str
    image: str
    """A PNG under evidence/, relative to the release."""
    withheld: bool = False
    """It shows the later acquisition that fixes a prediction's key."""


class Written(Record):
    """How a language model wrote a question. Its key is the reply's, unless a review corrects it."""

    author: str
    """The writing model, or the expert whose account the right option is made of."""
    reply: str
    """The writer's request and reply, as JSON under evidence/."""
    place_in_reply: int | None = None
    """Where the reply words a whole sibling set, which of its options is true of this image."""
    account: str | None = None
    """The caption, change account or situation that the right option is made of."""
    reasoning: str = ""
    measured: tuple[str, ...] = ()
    """The measured facts that the writer was given, in words."""
    rests_on: tuple[str, ...] = ()
    """What the writer says that the answer rests on."""
    priors: tuple[Prior, ...] = ()
    disputes: tuple[str, ...] = ()
    """What each checker that did not bear out the key said, and each claim that the surfaces leave in doubt."""
    files: tuple[str, ...] = ()
    """Under evidence/: every request and reply that it took, and the pictures that only the writer saw."""


class Scenario(Record):
    """How a language model wrote a question's program and wording. The key is computed, and is not the model's."""

    author: str
    reply: str
    """The writer's request and reply, as JSON under evidence/."""
    files: tuple[str, ...]
    """Under evidence/: every request and reply that it took, and the pictures that the writer saw."""


class Amendment(Record):
    """A reviewers' correction. For a computed key, `was` and `now` are the right option's text, or a box."""

    of: Literal["key", "stem"]
    was: Key
    now: Key
    reviewers: tuple[str, ...]
    at: str


class Marks(Record):
    """What a program draws, in source pixels of the view as it is shown, x to the right and y down."""

    shape: Literal["dot", "square", "rectangle", "cell", "line", "view"]
    """`view` is the whole view, and is not drawn."""
    names: tuple[str, ...]
    points: tuple[tuple[int, ...], ...]
    """Of each mark, x and y in turn: a dot's centre, a line's bends, or a box's top left and bottom right corners."""
    colour: Literal["yellow", "cyan", "magenta"] = "yellow"
    photo_px: int | None = absent()
    """Of dots that no view shows: one more image has a photograph of each, cut from the first, of this side."""


class Step(Record):
    """One operation of a question program, with what it works on."""

    op: str
    of: tuple["Step | Marks | str | int | float", ...] = ()


class Program(Record):
    family: str
    level: Level
    steps: Annotated[Step, SHARED]
    """The last step, which decides. The others nest in it."""
    phrases: dict[str, str]
    """The wording of each step, so that the stem can be made again when the files of wording have changed."""
    format: Format | None = absent()
    """Of a reasoning question, whose stem also names its dates. Any other has options or takes a short answer."""
    claim: str | None = absent()
    """Of a `true_false`: the answer that the stem asserts."""


class ShortAnswer(Record):
    """How a `short_answer` or a computed blank is marked. Siblings share it, and so it tells nothing."""

    kind: Literal["count", "number", "name", "names", "order"]
    """Their keys read `7`, `340 m`, `C4`, `B2, C4` and `B, D, A, C`. Only in `order` does the order count."""
    unit: Literal["m", "km", "m²", "ha", "km²", "%"] | None = None
    tolerance: float = 0.0
    """How far a number may be from the key: in `unit`, or if `relative`, as a share of the key."""
    relative: bool = False
    names: tuple[str, ...] = ()
    """Every name that the image offers."""


class Evidence(Record):
    """With the chips' pixels, all that it takes to draw a question's images and to answer it."""

    variant: str
    asked: dict[str, str] = {}
    """What the stem singles out, such as a colour. Never the answer."""
    views: tuple[View, ...]
    object_class: str | None = Field(None, alias="class")
    region: GeoJSON | None = None
    objects: MappedObjects = ()
    complete: GeoJSON | None = None
    grids: tuple[Grid, ...] = ()
    labels: tuple[Annotated[LabelSource, SHARED], ...] = ()
    place: City | None = None
    whole_city: bool = False
    """A map, or a view too wide for a ground cell. Where cells decide the splits, it is always `test`."""
    segmented: bool = False
    """A model has checked the chip, and the objects asked about are its masks."""
    needs_review: bool = False
    """The objects are a model's own proposals, with no label behind them; or checkers dispute a written key."""
    written: Written | None = None
    withheld: Chip | None = None
    """The later acquisition that fixes a prediction's key. It is not among the chips, which the examinee sees."""
    corrections: tuple[Amendment, ...] = ()
    short_answer: ShortAnswer | None = absent()
    program: Program | None = absent()
    scenario: Scenario | None = absent()
    filter: str | None = absent()
    """Of a count: the description that an object of the class has to fit, where not every one is counted."""
    also_complete: dict[str, GeoJSON] | None = absent()
    """As `complete`, for a program's other classes and dates, under names such as `tree in image 2`."""

    @property
    def is_complete_by_a_model(self) -> bool:
        return bool(self.segmented and self.complete and not any(one.complete_by for one in self.labels))

    @property
    def paid_files(self) -> tuple[str, ...]:
        """A writer's requests, replies and pictures, which cannot be made again."""
        return by_model.files if (by_model := self.written or self.scenario) else ()

    @property
    def key_source(self) -> KeySource:
        """A key is computed from the evidence, or it is a model's word, which a checker may have disputed."""
        return "computed" if not self.written else "disputed" if self.written.disputes else "model_written"


class Rules(Record):
    """The margins that make a question answerable."""

    min_chip_px: int = Field(96, ge=16, le=1024)
    min_object_px: float = Field(8, gt=0)
    min_gap_px: float = Field(3, ge=0)
    max_obscured_share: float = Field(0.01, ge=0, le=1)
    max_label_gap_days: int = Field(548, ge=0)
    angle_tolerance_deg: float = Field(11, gt=0, lt=22.5)
    size_ratio: float = Field(1.8, gt=1)
    numeric_ratio: float = Field(1.5, gt=1)


class Builder(Record):
    name: str
    version: int
    prompt: str
    """The wording file and the hash of its content."""
    rules: Rules


class Provenance(Record):
    chips: tuple[Chip, ...]
    evidence: Evidence
    builder: Annotated[Builder, SHARED]
    model_calls: tuple[dict[str, Any], ...] = ()
    reviews: tuple[dict[str, Any], ...] = ()
    reviewed_as: str | None = absent()
    """What verdicts on a mask are bound to, where labels around its unchanged target have been edited since."""

    @property
    def rasters(self) -> list[str]:
        """The GeoTIFFs of the evidence, relative to the release."""
        chips = [*self.chips, *filter(None, [self.evidence.withheld])]
        return [chip.pixels for chip in chips] + [grid.pixels for grid in self.evidence.grids]

    @property
    def files(self) -> list[str]:
        """All files of the evidence, relative to the release."""
        return [*self.rasters, *self.evidence.paid_files]


class Question(Record):
    id: str
    task: str
    city: str
    split: Split
    method: Method
    format: Format
    images: tuple[str, ...]
    question: str
    options: tuple[str, ...]
    answer: bool | str | tuple[str, ...] | tuple[float, float, float, float]
    level: Level | None = absent()
    explanation: tuple[str, ...] | None = absent()
    """The steps from the evidence to the key. It is held back with the key."""
    siblings: str | None
    provenance: Provenance


class Single(Record):
    """An image with its answer, not yet worded, since the wording and options belong to its set."""

    city: str
    split: Split
    method: Method = "label_driven"
    images: tuple[str, ...]
    slots: dict[str, str]
    siblings: int
    label: str
    near: tuple[str, ...] = ()
    explanation: tuple[str, ...] | None = absent()
    provenance: Provenance

    @property
    def likeness(self) -> tuple[object, ...]:
        return likeness(self.provenance.evidence, self.slots, self.split), self.method


def likeness(evidence: Evidence, slots: Mapping[str, str], split: Split) -> tuple[object, ...]:
    """All that siblings share, so that none of it tells them apart."""
    sizes = tuple((view.size_px, len(view.panels), len(view.marks)) for view in evidence.views)
    return evidence.variant, tuple(sorted(slots.items())), sizes, split, evidence.segmented, evidence.needs_review


class Funnel(Record):
    """What became of a task's proposals: `proposed` is `kept` plus all of `dropped`."""

    proposed: int = 0
    kept: int = 0
    dropped: dict[str, int] = {}

    def __add__(self, other: "Funnel") -> "Funnel":
        reasons = sorted({*self.dropped, *other.dropped})
        dropped = {reason: self.dropped.get(reason, 0) + other.dropped.get(reason, 0) for reason in reasons}
        return Funnel(proposed=self.proposed + other.proposed, kept=self.kept + other.kept, dropped=dropped)


class Spare(Record):
    """An image that found no set, kept in case review rejects one of the questions whose place it could take."""

    single: Single
    stands_in_for: tuple[str, ...]


class Batch(Record):
    """One task's candidates in one city, in the order that their sets were formed."""

    city: str
    task: str
    sets: tuple[tuple[Question, ...], ...] = ()
    singles: tuple[Single, ...] = ()
    """For a task whose sets are formed across cities."""
    spares: tuple[Spare, ...] = ()
    funnel: Funnel = Funnel()
    skipped: str | None = None
    """What would enable the task, where it could not run."""
