"""The version of the release format, here so that scoring can check it without the code that writes releases."""

from pathlib import Path

from geoexam.errors import InputError

RELEASE_FORMAT = 2


def require_known_release(folder: Path, manifest: object) -> None:
    """`manifest` is the JSON of the release's manifest, not yet validated, since a newer one would not be valid."""
    stated = manifest.get("format_version") if isinstance(manifest, dict) else None
    if isinstance(stated, int) and stated > RELEASE_FORMAT:
        raise InputError(f"{folder} has format {stated}; this geoexam knows up to {RELEASE_FORMAT}. Upgrade geoexam.")
