"""The seeds of format 1, which hashed a mosaic's whole record, addresses and credits too.

A workspace of that format writes them down once for each city. It then proposes the windows that it did, as paid
replies and rebuild exports need, and a corrected credit no longer moves them.
"""

from geoexam.builders.candidates import built_city
from geoexam.records import CityInputs, Record
from geoexam.sources.mosaic.planning import plan_mosaics
from geoexam.store import read_record, write_record
from geoexam.workspace import Workspace


class _Seeds(Record):
    seeds: dict[str, str]


def seeds_of_format_1(workspace: Workspace, inputs: CityInputs) -> dict[str, str]:
    """By today's seed, in the order in which format 1 took the mosaics."""
    path = workspace.kept / "seeds" / f"{inputs.city.id}.json"
    if (pinned := read_record(path, _Seeds)) is None:
        built = built_city(workspace, inputs.city.id)
        plans = plan_mosaics(built.inputs if built else inputs, workspace.settings.build.max_sheets)
        write_record(path, pinned := _Seeds(seeds={plan.seed: plan.key for plan in plans}))
    return pinned.seeds
