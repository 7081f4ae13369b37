"""`clean`: frees what a build can make again, the same and without a provider's help."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from geoexam.builders.candidates import built_city
from geoexam.cities import list_cities
from geoexam.io.locks import alone
from geoexam.io.scratch import remove_abandoned
from geoexam.release.finding import Keeping
from geoexam.review.verdicts.ledger import read_ledger
from geoexam.sources.inputs import gathered
from geoexam.sources.mosaic.planning import plan_mosaics
from geoexam.sources.own.imagery import PROVIDER as OWN
from geoexam.store import PARTIAL, remove
from geoexam.workspace import Workspace

_ALWAYS_KEPT = ("inputs",)
"""The scenes that were chosen for each city. They are small, and a provider might not give the same again."""
_UNREPEATABLE = ("sentinel_hub", "masks", "embeddings")
"""Pixels that were paid for, and a model's outputs, whose last digits differ between machines."""


class Cleaned(NamedTuple):
    """Bytes, by part of the cache."""

    freed: dict[str, int]
    kept: dict[str, int]
    """What `everything` would free too."""


def clean(workspace: Workspace, dry_run: bool = False, everything: bool = False) -> Cleaned:
    """Empties the cache and removes what killed commands left. Refuses while another command is running."""
    freed: Counter[str] = Counter()
    kept: Counter[str] = Counter()
    with nullcontext() if dry_run else alone(workspace.root):
        if not dry_run:
            Keeping(workspace, read_ledger(workspace)).save()
        fetched = set() if everything else _fetched_mosaics(workspace)
        doomed = [("unfinished", path) for path in _leftovers(workspace.root)]
        # By name, candidates go before their evidence, so a `clean` that is cut off leaves none without it.
        for part in sorted(workspace.store.root.glob("[!.]*")):
            if part.name in _ALWAYS_KEPT or not part.is_dir() or part.is_symlink():
                continue
            if part.name in _UNREPEATABLE and not everything:
                kept[part.name] += _size(part)
            elif part.name == "sheets" and fetched:
                for file in part.glob("*/[!.]*"):
                    if file.name.partition(".")[0] in fetched:
                        kept[part.name] += _size(file)
                    else:
                        doomed.append((part.name, file))
            else:
                doomed.append((part.name, part))
        for name, path in doomed:
            freed[name] += _size(path)
            if not dry_run:
                remove(path)
        if not dry_run:
            remove_abandoned()
    return Cleaned(dict(freed), dict(kept))


def _fetched_mosaics(workspace: Workspace) -> set[str]:
    """The keys of the providers' pixels that the cities' questions, and so their reviews, rest on."""
    keys = set()
    for city in list_cities(workspace):
        built = built_city(workspace, city.id)
        for inputs in filter(None, (built.inputs if built else None, gathered(workspace, city))):
            if any(scene.provider != OWN for scene in inputs.scenes):
                plans = plan_mosaics(inputs, workspace.settings.build.max_sheets)
                keys |= {plan.key for plan in plans if any(scene.provider != OWN for scene in plan.scenes)}
    return keys


def _leftovers(root: Path) -> Iterator[Path]:
    """The user's own folders are not searched: one may be another workspace, with a command running."""
    yield from root.glob(f"{PARTIAL}*")
    yield from root.glob(f"releases/{PARTIAL}*")
    for parent, folders, files in os.walk(root / "data"):
        yield from (Path(parent, name) for name in (*folders, *files) if name.startswith(PARTIAL))
        folders[:] = [name for name in folders if not name.startswith(PARTIAL)]


def _size(path: Path) -> int:
    """Without the leftovers inside it, which are counted apart."""
    try:
        if not path.is_dir() or path.is_symlink():
            return path.lstat().st_size
        return sum(_size(child) for child in path.iterdir() if not child.name.startswith(PARTIAL))
    except FileNotFoundError:  # A dry run may meet a running command.
        return 0
