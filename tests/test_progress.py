"""Bars on a terminal, lines elsewhere, and readers that leave."""

import io
import logging
import os
import re
import subprocess
import sys
from itertools import count
from types import SimpleNamespace

import pytest
import typer

from geoexam.cli.common import command
from geoexam.io import progress
from geoexam.sources import http
from tests.support.server import Server


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def slowly(monkeypatch):
    """Each look at the clock takes two seconds."""
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=count(step=2).__next__))


def test_without_a_terminal_there_is_a_line_now_and_then(slowly, capsys):
    command(lambda: list(progress.each("Cities", range(10))))()
    first, *_, last = lines = capsys.readouterr().err.splitlines()
    assert re.fullmatch(r"Cities: \d of 10, 0:00:\d\d left", first) and last == "Cities: 10 of 10" and len(lines) < 6


def test_a_terminal_gets_a_bar_and_the_other_messages_as_they_are(slowly, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    monkeypatch.setenv("TERM", "xterm")

    def work():
        for number in progress.each("[red]Town", range(40)):
            if number == 20:
                logging.getLogger("geoexam").handlers[0]._bars.refresh()
                logging.getLogger("geoexam").warning("Set it under [labels.osm].")
                raise KeyboardInterrupt

    with pytest.raises(typer.Exit):
        command(work)()
    drawn = re.sub(r"\x1b\[[\d;?]*\w", "", screen.getvalue())
    assert re.search(r"\[red\]Town ━.* 20 of 40 \d:\d\d:\d\d left", drawn) and "under [labels.osm]." in drawn
    assert screen.getvalue().count("\x1b[?25l") == screen.getvalue().count("\x1b[?25h") == 1, "the cursor is back"


def test_a_download_is_counted_in_bytes(tmp_path, caplog):
    (tmp_path / "big.zip").write_bytes(bytes(300_000))
    with Server(tmp_path) as server, caplog.at_level(logging.INFO, "geoexam"):
        http.download(f"{server.url}/big.zip?sig=hidden", tmp_path / "copy")
    assert caplog.messages == ["big.zip: 0.3 MB of 0.3 MB"]


@pytest.mark.parametrize(("words", "status"), [(["init"], 0), (["cities", "list", "--json"], 2)])
def test_a_closed_pipe_changes_no_exit_status(tmp_path, words, status):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as gone:
        ran = subprocess.run([sys.executable, "-m", "geoexam", *words, "-C", tmp_path], stdout=gone, stderr=gone)
    assert ran.returncode == status
