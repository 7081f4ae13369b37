"""`report.html` and the page of a trace: single files that open from disk."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import shapely
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from shapely.affinity import affine_transform

from geoexam.answers.formats import format_named
from geoexam.facts import Facts, Truth
from geoexam.geo import ground
from geoexam.programs.evidence import overlay_count
from geoexam.records import Evidence, Question
from geoexam.release.manifest import Lock, Manifest, overlay_name
from geoexam.release.pages.card import TEMPLATES

Entry = dict[str, Any]
"""One question as the pages' script takes it."""

_MAP_UNITS = 1000
_MOST_CHIPS_ON_A_MAP = 500


def entry_of(question: Question, facts: Facts, truth: Truth | None) -> Entry:
    subjects, written = truth.subjects if truth else (), facts.evidence.written
    others = [thing.outline for thing in facts.things if thing not in subjects]
    return {
        **question.model_dump(include={"id", "task", "city", "split", "images", "question", "options", "siblings"}),
        **question.model_dump(include={"level", "explanation"}),
        "key": key_text(question),
        "side": facts.side,
        "overlay": {}
        if len(facts.evidence.views[0].panels) > 1 or written
        else {
            "other": svg_path(shapely.clip_by_rect(others, -1, -1, facts.side + 1, facts.side + 1) if others else []),
            "subject": svg_path([thing.outline for thing in subjects]),
            "key": svg_path([truth.outline.envelope] if truth and truth.outline and question.format == "box" else []),
        },
        **({"tints": _tints(question)} if facts.evidence.program else {}),
        "provenance": provenance_lines(question),
        **({"priors": [prior.model_dump() for prior in written.priors]} if written else {}),
    }


def _tints(question: Question) -> list[str]:
    """The overlay of each image but a patch."""
    evidence = question.provenance.evidence
    count = overlay_count(evidence)
    return [overlay_name(question, place % count) for place, view in enumerate(evidence.views) if view.crop is None]


def key_text(question: Question) -> str:
    return format_named(question.format).as_shown(question)


def provenance_lines(question: Question) -> list[tuple[str, str]]:
    """A question's provenance in words, as pairs of a heading and a line."""
    provenance = question.provenance
    evidence, builder = provenance.evidence, provenance.builder
    lines = []
    for chip in provenance.chips:
        scenes = ", ".join((chip.scene, *chip.other_scenes))
        scale = "scale unknown" if "scale" in chip.nominal else f"{chip.gsd_m:.3g} m a pixel"
        grid = f"{scale}{', resampled' if chip.resampled else ''}"
        where = f"{chip.crs[:40]} {', '.join(f'{edge:.1f}' for edge in chip.bounds)}"
        lines += [
            ("Scene", f"{scenes} ({chip.sensor}, {chip.datetime or 'undated'}; {_terms(chip.license, chip.credit)})"),
            ("Chip", f"{'no position, on a nominal grid' if chip.nominal else where}; {grid}; {chip.pixels}"),
        ]
    exposures = sorted({chip.exposed_to for chip in provenance.chips if chip.exposed_to})
    lines += [("Exposed", f"to the public training set {name}") for name in exposures]
    for source in evidence.labels:
        gap = "gap to the image unknown" if source.gap_days is None else f"{source.gap_days} days from the image"
        complete = f"; completeness: {source.complete_by}" if source.complete_by else ""
        lines.append(("Labels", f"{source.name} ({gap}; {_terms(source.license, source.credit)}{complete})"))
    lines += [
        ("Grid", f"{grid.theme}{f' in {grid.unit}' if grid.unit else ''}; {grid.pixels}") for grid in evidence.grids
    ]
    shown = [
        "/".join(panel.bands) + (f" with {panel.flaw}" if panel.flaw else "")
        for view in evidence.views
        for panel in view.panels
    ]
    nearby = f"; {len(evidence.objects)} nearby of class {evidence.object_class}" if evidence.object_class else ""
    models = sorted({str(call["model"]) for call in provenance.model_calls if "model" in call})
    doubt = "its key is disputed" if evidence.written else "a model proposed the objects; no label backs them"
    return [
        *lines,
        ("Evidence", f"{evidence.variant}; shown as {', '.join(shown)}{nearby}"),
        ("Key is", evidence.key_source.replace("_", "-")),
        ("Builder", f"{builder.name} {builder.version} ({question.method}); wording {builder.prompt}"),
        ("Model calls", str(len(provenance.model_calls) or "none") + (f" to {', '.join(models)}" if models else "")),
        *(_written_lines(evidence) if evidence.written else []),
        *([("Program by", f"{by.author}; request and reply in {by.reply}")] if (by := evidence.scenario) else []),
        *([("Needs review", doubt)] if evidence.needs_review else []),
        *(
            ("Corrected", f"{one.of} {one.was!r} to {one.now!r}, by {', '.join(one.reviewers)} on {one.at[:10]}")
            for one in evidence.corrections
        ),
        *([("Review", _review_line(one)) for one in provenance.reviews] or [("Reviews", "none: unreviewed")]),
    ]


def _review_line(review: dict[str, Any]) -> str:
    if "reviewer" not in review:
        return "not read itself; admitted by a reviewed sample of its city and task"
    said = {
        "answer": "own answer",
        "flags": "flagged",
        "key": "key",
        "count": "count",
        "stem": "wording",
        "comment": "comment",
    }
    parts = [f"{review['reviewer']}, {str(review.get('at'))[:19]}: {review.get('decision')}"]
    for field in (field for field in said if field in review):
        value = review[field]
        parts.append(f"{said[field]}: {', '.join(map(str, value)) if isinstance(value, list) else value}")
    return "; ".join(parts) + ("" if review.get("current") else " (no longer counts)")


def _written_lines(evidence: Evidence) -> list[tuple[str, str]]:
    written, later = evidence.written, evidence.withheld
    assert written is not None
    lines = [
        ("Written by", f"{written.author}; request and reply in {written.reply}"),
        ("Account", written.account or ""),
        ("Reasoning", written.reasoning),
        *(("Rests on", fact) for fact in written.rests_on),
        ("Measured", "; ".join(written.measured)),
        ("Withheld", f"{later.scene} ({later.sensor}, {later.datetime}); {later.pixels}" if later else ""),
        *(("Withheld" if prior.withheld else "Prior", f"{prior.caption}; {prior.image}") for prior in written.priors),
        *(("Disputed", dispute) for dispute in written.disputes),
    ]
    return [(heading, line) for heading, line in lines if line]


def _terms(license: str, credit: str) -> str:
    return f"licence {license}{f', {credit}' if credit else ''}"


def svg_path(areas: Any) -> str:
    if not len(areas):
        return ""
    rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(list(areas))))
    corners = (f"{x:.1f},{y:.1f}" for x, y in shapely.get_coordinates(rings).tolist())
    outlines = (list(islice(corners, count))[:-1] for count in shapely.get_num_coordinates(rings).tolist())
    return "".join(f"M{' '.join(outline)}Z" for outline in outlines)


def write_report(
    target: Path, manifest: Manifest, lock: Lock, questions: Sequence[Question], entries: Iterable[Entry]
) -> None:
    """Each entry is written as it comes, so that they are never all held."""
    with target.open("w", encoding="utf-8", newline="\n") as file:
        maps = _maps(lock, questions)
        file.writelines(_template("report.html").generate(manifest=manifest, entries=entries, maps=maps))


def trace_page(manifest: Manifest, entries: Sequence[Entry]) -> str:
    return _template("trace.html").render(manifest=manifest, entries=entries)


def _template(name: str) -> Template:
    environment = Environment(loader=FileSystemLoader(TEMPLATES), undefined=StrictUndefined, autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(name)


def _maps(lock: Lock, questions: Sequence[Question]) -> list[dict[str, Any]]:
    """For each city, its imagery and its chips in a square frame, at one scale across and down."""
    chips: dict[str, dict[tuple[float, ...], Question]] = defaultdict(dict)
    for question in sorted(questions, key=lambda one: one.id):  # Ids are hashes, so the first are a fair sample.
        if len(own := chips[question.city]) < _MOST_CHIPS_ON_A_MAP:
            own.setdefault(tuple(ground.patches_of(question.provenance)[0].bounds), question)
    maps = []
    for inputs in (inputs for inputs in lock.cities if inputs.city.id in chips):
        if any(scene.nominal for scene in inputs.scenes):
            continue
        patches = shapely.box(*zip(*chips[inputs.city.id], strict=True))
        imagery = shapely.union_all([ground.area_of(scene.footprint).buffer(2e-6, 1) for scene in inputs.scenes])
        imagery = imagery.intersection(ground.area_of(inputs.city.area))
        west, south, east, north = shapely.total_bounds([imagery, *patches])
        lon, lat = (west + east) / 2, (south + north) / 2
        squeeze = math.cos(math.radians(lat))
        span = 1.06 * max((east - west) * squeeze, north - south)
        scale = _MAP_UNITS / span
        matrix = [scale * squeeze, 0, 0, -scale, _MAP_UNITS / 2 - lon * scale * squeeze, _MAP_UNITS / 2 + lat * scale]
        placed = [affine_transform(area, matrix) for area in (imagery, *patches)]
        maps.append(
            {
                "city": inputs.city,
                "place": _place(lon, lat),
                "is_sample": len(patches) == _MOST_CHIPS_ON_A_MAP,
                "width_km": span * 111.2,
                "imagery": svg_path([placed[0].simplify(1)]),
                "chips": [
                    {"path": svg_path([area]), "question": question}
                    for area, question in zip(placed[1:], chips[inputs.city.id].values(), strict=True)
                ],
            }
        )
    return maps


def _place(lon: float, lat: float) -> str:
    lon = (lon + 180) % 360 - 180
    return f"{abs(lat):.2f}° {'S' if lat < 0 else 'N'}, {abs(lon):.2f}° {'W' if lon < 0 else 'E'}"
