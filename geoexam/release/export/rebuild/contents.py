"""What a rebuild export may hold. Both writing one and opening one keep to it."""

import re

from geoexam.errors import InputError
from geoexam.io.paths import leaves_folder
from geoexam.io.text import slug
from geoexam.release.manifest import Lock

INDEX = "rebuild.json"
CODE = "unreviewed-code"
"""The workspace's Python files lie here, where geoexam runs nothing."""

_NAME = r"[^./\\:\x00-\x1f][^/\\:\x00-\x1f]*"
_ALLOWED = re.compile(
    "|".join(
        (
            r"geoexam\.toml|geoexam\.lock|cities\.geojson",
            rf"prompts(/{_NAME})+\.(toml|txt|md)",
            rf"data/(sources|snapshots)(/{_NAME})+\.(json|geojson|tif)",
            rf"data/(cache/masks|replies/calls|accounts/texts)(/{_NAME})+\.json",
            rf"data/cache/embeddings(/{_NAME})+\.npz",
            r"data/original/(manifest|questions)\.json",
            rf"data/kept/evidence/{_NAME}\.(json|png|jpg|jpeg|webp|gif)",
            rf"data/reviews/{_NAME}\.jsonl",
            rf"releases/{_NAME}/evidence(/{_NAME})+\.(json|tif|png|jpg|jpeg|webp|gif)",
            rf"releases/{_NAME}/(manifest\.json|questions\.json|geoexam\.lock|README\.md)",
            rf"{CODE}/(builders|qc|sources)/{_NAME}\.py",
        )
    )
)


def is_allowed(name: str) -> bool:
    return bool(_ALLOWED.fullmatch(name))


def require_inside(lock: Lock) -> None:
    for inputs in lock.cities:
        if inputs.city.id != slug(inputs.city.id):
            raise InputError(f"The lock has a city {inputs.city.id!r}, which is not an id. Copy the lock again.")
        hrefs = (band.href for scene in inputs.scenes for band in scene.bands.values())
        for name in filter(leaves_folder, (*hrefs, *(layer.path for layer in inputs.layers))):
            raise InputError(
                f"The lock names {name}, outside the workspace, which a rebuild export may not. "
                "Its maker has to move that source into the workspace, and build and release again."
            )
