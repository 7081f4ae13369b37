"""Keeps every page of the manual in step with the code."""

import re
import shlex
import tomllib
from typing import get_args

import pytest
import typer
from pydantic import BaseModel

import geoexam
from geoexam.builders.catalogue import load_catalogue
from geoexam.cli import app
from geoexam.records import Builder, Provenance, Question
from geoexam.release.manifest import Erratum, Manifest
from geoexam.settings import Settings
from tests.support.guides import FENCE, commands_in, sections_of
from tests.support.processes import ROOT

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md")])
}
FLAG = re.compile(r"(?<!\S)--?[a-zA-Z][\w-]*")
every_page = pytest.mark.parametrize("page", PAGES)


def commands_under(group, path=()):
    for name, command in group.commands.items():
        yield from (
            commands_under(command, (*path, name)) if hasattr(command, "commands") else [((*path, name), command)]
        )


COMMANDS = dict(commands_under(typer.main.get_command(app)))


def flags_of(*commands):
    options = (option for command in commands for option in command.params)
    return {"--help", *(flag for option in options for flag in (*option.opts, *option.secondary_opts))}


def command_of(words):
    return next((path for path in COMMANDS if tuple(words[: len(path)]) == path), None)


def spans_of(text):
    """Inline code."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCE.sub("", text))]


def links_of(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", FENCE.sub("", PAGES[page]))
    parts = (target.partition("#") for target in targets if "://" not in target)
    return [(((ROOT / page).parent / file).resolve() if file else ROOT / page, anchor) for file, _, anchor in parts]


@every_page
def test_links_resolve(page):
    for file, anchor in links_of(page):
        assert file.exists(), f"there is no {file}"
        if anchor:
            headings = sections_of(file.read_text(encoding="utf-8"))
            assert anchor in {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}, file


def test_the_readme_leads_to_every_page():
    assert {ROOT / page for page in PAGES} - {file for file, _ in links_of("README.md")} == {ROOT / "README.md"}


@every_page
def test_whole_commands_parse(page):
    assert "\n    geoexam " not in PAGES[page], "put commands in a ```sh block"
    blocks = (block for language, block in FENCE.findall(PAGES[page]) if language == "sh")
    for _, *words in (words for block in blocks for words in commands_in(block) if words[0] == "geoexam"):
        path = command_of(words)
        assert path, shlex.join(words)
        COMMANDS[path].make_context(" ".join(path), words[len(path) :])


@every_page
def test_commands_and_flags_in_the_text_exist(page):
    scripts = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("benchmarks/*.py"))
    of_others = {"--mode", *re.findall(r'"(--[\w-]+)"', scripts)}  # The first is VLMEvalKit's.
    for span in spans_of(PAGES[page]):
        words, flags = span.removeprefix("geoexam ").split(), set(FLAG.findall(span))
        if path := command_of(words):
            assert flags <= flags_of(COMMANDS[path]), span
        elif span.startswith("--"):
            assert flags <= flags_of(*COMMANDS.values()) | of_others, span
        elif span.startswith("geoexam "):
            assert words in (["--help"], ["--version"], *([path[0]] for path in COMMANDS)), span


def test_every_command_is_shown():
    manual = " ".join("".join(PAGES.values()).split())
    assert [path for path in COMMANDS if f"geoexam {' '.join(path)}" not in manual] == []


def defaults_of(model, prefix=""):
    """Each setting by its dotted name, with its default as TOML gives it."""
    for name, field in model.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        if table := next((one for one in kinds if isinstance(one, type) and issubclass(one, BaseModel)), None):
            yield from defaults_of(table, f"{prefix}{name}.")
        elif field.is_required() or field.default is None:
            yield prefix + name, "required" if field.is_required() else "none"
        elif str(field.default).startswith("https://"):
            yield prefix + name, "the provider's"
        elif name != "quotas":  # Its names are those of the tasks.
            yield prefix + name, list(field.default) if isinstance(field.default, tuple) else field.default


def documented_defaults():
    for section in re.split(r"^#+ ", PAGES["docs/settings.md"], flags=re.MULTILINE):
        heading, _, body = section.partition("\n")
        wildcard = re.search(r"`\*` stands for any of (.*?)\.\n", body, re.DOTALL)
        for table in re.findall(r"`\[+([\w.]+)\]+`", heading):
            for names, default in re.findall(r"^\| (`.*?) \| (.*?) \|", body, re.MULTILINE):
                value = tomllib.loads(f"v = {default.strip('`')}")["v"] if default.startswith("`") else default
                for name in spans_of(names):
                    for part in spans_of(wildcard[1]) if "*" in name else [""]:
                        yield f"{table}.{name.replace('*', part)}", value


def test_every_setting_is_listed_with_its_default():
    assert dict(documented_defaults()) == dict(defaults_of(Settings))


@every_page
def test_examples_of_settings_are_valid(page):
    for language, block in FENCE.findall(PAGES[page]):
        values = tomllib.loads(block) if language == "toml" else {}
        if values.keys() & Settings.model_fields.keys():
            Settings.model_validate(values)


def test_every_task_is_listed():
    assert set(load_catalogue(None).tasks) <= set(spans_of(PAGES["docs/tasks.md"]))


def test_every_field_of_a_release_is_listed():
    fields = {name for record in (Question, Provenance, Builder, Manifest) for name in record.model_fields}
    page = PAGES["docs/release-format.md"]
    assert fields <= set(spans_of(page))
    Erratum.model_validate_json(dict(sections_of(page)["Errata"])["json"])


def test_the_public_names_are_listed_and_can_be_imported():
    rows = re.findall(r"^\| (`.*?) \|", PAGES["docs/python.md"], re.MULTILINE)
    assert sorted(spans_of(" ".join(rows))) == geoexam.__all__
    assert all(getattr(geoexam, name) for name in geoexam.__all__)
