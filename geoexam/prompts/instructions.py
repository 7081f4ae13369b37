"""What the language models are told, from `prompts/writing/<name>.toml`."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from geoexam.errors import InputError, explain, unknown
from geoexam.io.text import read_toml
from geoexam.records import Record
from geoexam.store import digest

FOLDER = "writing"
_OWN = Path(__file__).parent / FOLDER


class Instruction(Record):
    version: int = 1
    text: str = Field(pattern=r"\S")
    example: str = ""


class Instructions:
    """geoexam's own, with each value that the workspace's file of the same name gives in its place."""

    def __init__(self, workspace_root: Path, retired: Path | None = None) -> None:
        """Files in `retired` stand in for geoexam's own."""
        self._own = {path.name: path for folder in (_OWN, retired) if folder for path in folder.glob("*.toml")}
        self._folder = workspace_root / "prompts" / FOLDER
        self._read: dict[str, Instruction] = {}

    def get(self, name: str) -> Instruction:
        if name not in self._read:
            path = self._folder / f"{name}.toml"
            given = read_toml(self._own[path.name]) | (read_toml(path) if path.exists() else {})
            try:
                self._read[name] = Instruction.model_validate(given)
            except ValidationError as error:
                raise InputError(f"{path}: {explain(error)}. It may give version, text and example.") from None
        return self._read[name]

    @cached_property
    def overrides(self) -> dict[str, dict[str, Any]]:
        return {path.stem: read_toml(path) for path in self._folder.glob("[!.]*.toml")}

    def check(self) -> None:
        """Names a workspace's file that is broken, or that would be ignored."""
        known = sorted(self._own)
        for path in sorted(self._folder.glob("[!.]*.toml")):
            if path.name not in known:
                raise unknown("prompt", path.name, known, f"Rename it, or move it out of {self._folder}.")
            self.get(path.stem)

    def text(self, *names: str) -> str:
        parts = []
        for one in map(self.get, names):
            parts.append(one.text.strip())
            if one.example.strip():
                parts.append(f"A worked example, about another place:\n{one.example.strip()}")
        return "\n\n".join(parts)

    def has_example(self, name: str, stem: str) -> bool:
        return stem.casefold() in " ".join(self.get(name).example.split()).casefold()

    def reference(self, *names: str) -> str:
        """The files, each with its version and the hash of its content, with spaces between."""
        return " ".join(
            f"{FOLDER}/{name}.toml@{self.get(name).version}+{digest(self.text(name))[:8]}" for name in names
        )
