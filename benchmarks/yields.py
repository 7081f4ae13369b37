"""How many program questions each sample gives at default settings. Only those for objects have labels.

yields.py [perception | reasoning | objects] [FOLDER]    keeps the workspace in FOLDER, for `trial.py` to draw from
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from sample_sites import OBJECT_SITES, SITES, add_object_site, sites_workspace

import geoexam
from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders import TASKS
from geoexam.builders.candidates import built_batches

LEVELS = ("easy", "medium", "hard")


def kind_of(name: str) -> str:
    return "objects" if TASKS[name].about_objects else "reasoning" if name in REASONING_TASKS else "perception"


def main(kind: str = "perception", kept_in: str = "") -> None:
    tasks = [name for name, task in TASKS.items() if task.families and kind_of(name) == kind]
    sites, seconds = OBJECT_SITES if kind == "objects" else SITES, {}
    with tempfile.TemporaryDirectory() as folder:
        workspace = sites_workspace(Path(kept_in or folder), {} if kind == "objects" else SITES)
        for site in sites:
            if kind == "objects":
                add_object_site(workspace, site)
            started = time.perf_counter()
            geoexam.build(workspace, [site], tasks)
            seconds[site] = time.perf_counter() - started
        if kind == "objects" and not kept_in:  # Writing their large images would take longer than the rest.
            batches = [batch for _, own in built_batches(workspace) for batch in own]
            questions = [one for batch in batches for siblings in batch.sets for one in siblings]
        else:
            questions = geoexam.cut_release(workspace, "0.1.0", draft=True).questions
    print(
        "| Site | Questions | Easy | Medium | Hard | Tasks | Formats | On two dates or more | On four or more | Build |"
    )
    for site in (*sites, "all"):
        own = [one for one in questions if site in (one.city, "all")]
        levels = Counter(one.level for one in own)
        counts = (
            len(own),
            *(levels[level] for level in LEVELS),
            len({one.task for one in own}),
            len({one.format for one in own}),
            *(sum(len(one.provenance.chips) >= dates for one in own) for dates in (2, 4)),
        )
        print(f"| {site} | {' | '.join(map(str, counts))} | {seconds.get(site, sum(seconds.values())):.0f} s |")


if __name__ == "__main__":
    main(*sys.argv[1:])
