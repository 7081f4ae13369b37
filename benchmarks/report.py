"""Opens a report of 10,000 questions in Chromium, beside a plain list of the same images and stems.

    python benchmarks/report.py RELEASE [--questions 10000] [--beside PAGE ...]

The release's questions and cities are repeated under new ids. The demo's release will do.
"""

import argparse
import html
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import psutil
from playwright.sync_api import Page, sync_playwright

import geoexam as api
from geoexam.builders.catalogue import load_catalogue
from geoexam.builders.explaining import explain
from geoexam.builders.stored_questions import by_shared_evidence, open_facts
from geoexam.release.folder import Release
from geoexam.release.pages.report import entry_of, write_report
from geoexam.release.summary import count as counts_of
from geoexam.store import digest

RUNS = 5
IN_VIEW = """[...document.images].filter(one => one.getBoundingClientRect().top < innerHeight)
    .every(one => one.naturalWidth)"""


def renamed(question: api.Question, copy: int) -> dict:
    ids = {name: (own := getattr(question, name)) and digest(own, copy)[:16] for name in ("id", "siblings")}
    return ids | {"city": f"{question.city}-{copy}"}


def write_large(release: Release, entries: dict[str, dict], size: int, folder: Path) -> list[api.Question]:
    for name in ("images", "masks", "evidence"):
        (folder / name).symlink_to(release.folder / name)
    copies = list(islice(((one, renamed(one, copy)) for copy in count() for one in release.questions), size))
    questions = [one.model_copy(update=names) for one, names in copies]
    cities = [
        one.model_copy(update={"city": one.city.model_copy(update={"id": f"{one.city.id}-{copy}"})})
        for copy in range(size // len(entries) + 1)
        for one in release.lock.cities
    ]
    manifest = release.manifest.model_copy(update={"counts": counts_of(questions)})
    listed = (entries[one.id] | names for one, names in sorted(copies, key=lambda pair: pair[1]["siblings"] or ""))
    write_report(
        folder / "report.html", manifest, release.lock.model_copy(update={"cities": cities}), questions, listed
    )
    return questions


def entries_of(release: Release) -> Iterator[tuple[str, dict]]:
    catalogue = load_catalogue(None)
    for question in by_shared_evidence(release.questions):
        facts = open_facts(question, release.path)
        yield question.id, entry_of(question, facts, explain(question, facts, catalogue))


def cpu_seconds() -> float:
    return sum(sum(one.cpu_times()[:4]) for one in psutil.Process().children(recursive=True))


def opening(page: Page, file: Path) -> tuple[float, float]:
    """Seconds until the first screen is drawn: by the clock, and of all of Chromium's processes."""
    started, used = time.perf_counter(), cpu_seconds()
    page.goto(file.as_uri(), timeout=120_000)
    page.wait_for_function(IN_VIEW)
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    return time.perf_counter() - started, cpu_seconds() - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release", type=api.open_release)
    parser.add_argument("--questions", type=int, default=10_000)
    parser.add_argument("--beside", type=Path, nargs="*", default=[], help="Other pages to open in the same run.")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
        folder = Path(temporary)
        questions = write_large(chosen.release, dict(entries_of(chosen.release)), chosen.questions, folder)
        rows = (
            f'<p>{html.escape(one.question)}</p><img src="{one.images[0]}" loading="lazy" width="300" height="300">'
            for one in questions
        )
        (folder / "plain.html").write_text("<!doctype html><meta charset=utf-8>" + "".join(rows), encoding="utf-8")
        taken = {file.resolve(): [] for file in (folder / "report.html", folder / "plain.html", *chosen.beside)}
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for file in list(taken) * RUNS:
            with browser.new_page(viewport={"width": 1280, "height": 800}) as page:
                taken[file].append(opening(page, file))
        for file, runs in taken.items():
            clock, cpu = map(statistics.median, zip(*runs, strict=True))
            print(f"{file.name:14}{file.stat().st_size / 1e6:6.1f} MB{clock:7.2f} s{cpu:7.2f} s of CPU")


if __name__ == "__main__":
    main()
