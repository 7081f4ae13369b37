"""Finds the data that ships with geoexam, in a wheel or in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def bundled(name: str) -> Path:
    """`name` is relative to the repository's root, as `cities.geojson` or `data/sample` is."""
    in_wheel = _PACKAGE / "bundled"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parent) / name
