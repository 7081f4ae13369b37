"""How many program questions each satellite sample gives, with no labels and default settings."""

import tempfile
import time
from collections import Counter
from pathlib import Path

from sample_sites import SITES, sites_workspace

import geoexam
from geoexam.builders import TASKS

LEVELS = ("easy", "medium", "hard")


def main() -> None:
    tasks, seconds = [name for name, task in TASKS.items() if task.format == "program"], {}
    with tempfile.TemporaryDirectory() as folder:
        workspace = sites_workspace(Path(folder))
        for site in SITES:
            started = time.perf_counter()
            geoexam.build(workspace, [site], tasks)
            seconds[site] = time.perf_counter() - started
        questions = geoexam.cut_release(workspace, "0.1.0", draft=True).questions
    print("| Site | Questions | Easy | Medium | Hard | Tasks | On two dates | On change | Build |")
    for site in (*SITES, "all"):
        own = [one for one in questions if site in (one.city, "all")]
        levels = Counter(one.level for one in own)
        counts = (
            len(own),
            *(levels[level] for level in LEVELS),
            len({one.task for one in own}),
            sum(len(one.provenance.chips) > 1 for one in own),
            sum(one.task.startswith("change") for one in own),
        )
        print(f"| {site} | {' | '.join(map(str, counts))} | {seconds.get(site, sum(seconds.values())):.0f} s |")


if __name__ == "__main__":
    main()
