"""The time and memory of a command, with all the processes that it starts."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

import psutil

GEOEXAM = [sys.executable, "-m", "geoexam"]
_POLL_S = 0.5
"""Each look at memory walks the page tables of every process, and so takes time from them."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    """Of the command, and of the processes that it waited for."""
    pss_mb: float
    """The peak, with shared pages counted once."""
    rss_mb: float
    """The peak, with shared pages counted in each process."""
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s{self.cpu_seconds:7.1f} CPU s{self.pss_mb:7.0f} MB PSS{self.rss_mb:7.0f} MB RSS"


def measure(command: list[str], **environment: str) -> Cost:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started, spent, pss, rss = time.perf_counter(), _cpu_of_children(), 0, 0
        process = psutil.Popen(command, env=os.environ | environment, stdout=output, stderr=errors)
        while process.poll() is None:
            try:
                usage = [member.memory_full_info() for member in (process, *process.children(recursive=True))]
                pss, rss = max(pss, sum(one.pss for one in usage)), max(rss, sum(one.rss for one in usage))
                process.wait(_POLL_S)
            except (psutil.Error, subprocess.TimeoutExpired):
                pass
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if process.wait():
            raise SystemExit(f"{' '.join(command)} failed:\n{errors.read()[-2000:]}{output.read()[-2000:]}")
        return Cost(seconds, _cpu_of_children() - spent, pss / 1e6, rss / 1e6, output.read())


def _cpu_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system
