"""The time and memory of `geoexam demo`, and the start-up of the command, beside Prefect's own."""

import statistics
import subprocess
import sys
import tempfile
import time

from measuring import GEOEXAM, Cost, measure

REPEATS = 3
UNITS = {"s": "seconds", "CPU s": "cpu_seconds", "MB PSS": "pss_mb", "MB RSS": "rss_mb"}
EMPTY_FLOW = "from prefect import flow; flow(lambda: None, name='empty')()"
PEER_SETTINGS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "120",  # Its own 20 s is too short for two slow cores.
}


def start_up(command: list[str]) -> float:
    times = []
    for _ in range(9):
        started = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def costs_in(folder: str) -> dict[str, Cost]:
    return {
        "geoexam demo": measure([*GEOEXAM, "demo", f"{folder}/demo"]),
        "the same again": measure([*GEOEXAM, "demo", f"{folder}/demo"]),
        "an empty Prefect flow": measure([sys.executable, "-c", EMPTY_FLOW], PREFECT_HOME=folder, **PEER_SETTINGS),
    }


def main() -> None:
    runs = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(costs_in(folder))
        for name, cost in runs[-1].items():
            print(f"{name:24}{cost}", flush=True)
    print(f"Medians of {REPEATS}, with their ranges:")
    for name in runs[0]:
        figures = {unit: [getattr(run[name], field) for run in runs] for unit, field in UNITS.items()}
        said = (
            f"{statistics.median(one):.0f} {unit} ({min(one):.0f} to {max(one):.0f})" for unit, one in figures.items()
        )
        print(f"{name:24}{', '.join(said)}")
    print(f"{'geoexam --help':24}{start_up([*GEOEXAM, '--help']):6.2f} s")
    print(f"{'prefect --help':24}{start_up([sys.executable, '-m', 'prefect', '--help']):6.2f} s")


if __name__ == "__main__":
    main()
