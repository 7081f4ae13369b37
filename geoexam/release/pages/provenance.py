"""A question's key and history in words, for `trace` and the pages."""

from typing import Any

from geoexam.answers.formats import format_named
from geoexam.geo import ground
from geoexam.records import Chip, Evidence, Question
from geoexam.review.verdicts.entries import FLAG_NAMES


def key_text(question: Question) -> str:
    return format_named(question.format).as_shown(question)


def provenance_lines(question: Question) -> list[tuple[str, str]]:
    """A question's provenance in words, as pairs of a heading and a line."""
    provenance = question.provenance
    evidence, builder = provenance.evidence, provenance.builder
    placed = {chip.bounds: chip for chip in provenance.chips if not chip.nominal}
    lines = [("Place", _place_of(chip)) for chip in placed.values()]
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
        "problem": "note",
    }
    parts = [f"{review['reviewer']}, {str(review.get('at'))[:19]}: {review.get('decision')}"]
    for field in (field for field in said if field in review):
        value = [FLAG_NAMES.get(flag, flag) for flag in review[field]] if field == "flags" else review[field]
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


def _place_of(chip: Chip) -> str:
    left, bottom, right, top = chip.bounds
    middle = ground.transformer(chip.crs, ground.LONLAT).transform((left + right) / 2, (bottom + top) / 2)
    return f"{in_degrees(*middle, digits=5)}; {right - left:,.0f} m wide"


def in_degrees(lon: float, lat: float, digits: int) -> str:
    lon = (lon + 180) % 360 - 180
    return f"{abs(lat):.{digits}f}° {'S' if lat < 0 else 'N'}, {abs(lon):.{digits}f}° {'W' if lon < 0 else 'E'}"
