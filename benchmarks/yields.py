"""How many program questions each satellite sample gives, with no labels and default settings.

yields.py [perception | reasoning] [FOLDER]    keeps the workspace in FOLDER, for `trial.py` to draw from
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from sample_sites import SITES, sites_workspace

import geoexam
from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders import TASKS

LEVELS = ("easy", "medium", "hard")


def main(kind: str = "perception", kept_in: str = "") -> None:
    tasks = [
        name for name, task in TASKS.items() if task.families and (name in REASONING_TASKS) == (kind == "reasoning")
    ]
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        workspace = sites_workspace(Path(kept_in or folder))
        for site in SITES:
            started = time.perf_counter()
            geoexam.build(workspace, [site], tasks)
            seconds[site] = time.perf_counter() - started
        questions = geoexam.cut_release(workspace, "0.1.0", draft=True).questions
    print(
        "| Site | Questions | Easy | Medium | Hard | Tasks | Formats | On two dates or more | On four or more | Build |"
    )
    for site in (*SITES, "all"):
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
