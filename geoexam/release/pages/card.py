"""The dataset card of a release, or of an export of it."""

import re
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from geoexam.io.text import slug
from geoexam.records import Funnel
from geoexam.release.manifest import Manifest
from geoexam.release.summary import main_reasons
from geoexam.review.verdicts.entries import FLAG_NAMES
from geoexam.settings.publishing import PublishingSettings

TEMPLATES = Path(__file__).parent / "templates"
_TEX_WORDS = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "`": r"\`{}", "{": "(", "}": ")"}
_TEX = str.maketrans(_TEX_WORDS | {sign: f"\\{sign}" for sign in "&%$#_"})


def dataset_card(
    manifest: Manifest, publishing: PublishingSettings, usage: str | None = None, notes: Sequence[str] = ()
) -> str:
    """An export gives `usage`, in Markdown, in place of the description of a release's files."""
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"text": _as_text, "main_reasons": main_reasons, "percent": "{:.1%}".format}
    return environment.get_template("card.md").render(
        manifest=manifest,
        publishing=publishing,
        citation=citation(manifest, publishing),
        usage=usage,
        notes=notes,
        flag_names=FLAG_NAMES,
        total=sum(manifest.funnel.values(), Funnel()),
    )


def citation(manifest: Manifest, publishing: PublishingSettings) -> str:
    """A BibTeX entry of what the publisher has stated."""
    fields = {
        "title": f"{{{_as_tex(manifest.name)}}}",
        "author": " and ".join(map(_as_tex, publishing.authors)),
        "year": publishing.date and publishing.date.year,
        "note": f"Version {_as_tex(manifest.version)}{', a draft' * manifest.draft}",
        "doi": publishing.doi,
        "url": publishing.url,
    }
    key = re.sub("[^a-z0-9-]", "", slug(f"{manifest.name} {manifest.version}"))
    return "\n".join([f"@misc{{{key},", *(f"  {name} = {{{value}}}," for name, value in fields.items() if value), "}"])


def _as_text(value: str) -> str:
    """A user's words, kept from being read as Markdown or HTML."""
    return re.sub(r"([\\`*\[\]<>|&#~]|\b_|_\b)", r"\\\1", " ".join(value.split()))


def _as_tex(value: str) -> str:
    return " ".join(value.split()).translate(_TEX)
