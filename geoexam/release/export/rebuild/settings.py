"""Settings that are safe to give to a stranger, and to take from one."""

import json
from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import urlsplit

from geoexam.io.paths import leaves_folder
from geoexam.settings import Settings, defaults_of_format_1

_ENDPOINT = {"base_url", "api_key_env"}
_LOCAL: dict[str, Any] = {
    # An address here would be sent the opener's keys, or could send code to run.
    "run": {"dask_scheduler", "contact"},
    "review": {"url"},
    "imagery": {"sentinel_hub": {"url", "token_url"}},
    "models": {"writer": _ENDPOINT, "text_only": _ENDPOINT, "checkers": {"__all__": _ENDPOINT}, "examinees": True},
    "sam": {"device"},
    "scoring": True,
}
_NAME_SOURCES = ("imagery", "labels", "sam")


def portable(settings: Settings, splits_by_city: bool = True) -> dict[str, Any]:
    """Those that differ from the defaults, with no secret, no path of a machine and no address that is sent a key."""
    defaults = Settings() if splits_by_city else defaults_of_format_1()
    chosen = _differing(
        *(one.model_dump(mode="json", exclude=_LOCAL, exclude_none=True) for one in (settings, defaults))
    )
    return {part: _scrubbed(values) if part in _NAME_SOURCES else values for part, values in chosen.items() if values}


def hosts_in(settings: Mapping[str, Any]) -> list[str]:
    """Those that a build may fetch from, besides the default ones."""
    texts = _texts([settings.get(part) for part in _NAME_SOURCES])
    return sorted({urlsplit(text).netloc for text in texts if "://" in text})


def as_toml(settings: Mapping[str, Any]) -> str:
    lines = ["# The settings of a release, where they differ from the defaults. `geoexam init` writes out all of them."]
    for part, values in settings.items():
        lines += ["", f"[{part}]", *_pairs(values)]
    return "\n".join(lines) + "\n"


def _differing(own: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _differing(value, defaults[name]) if isinstance(value, dict) and name in defaults else value
        for name, value in own.items()
        if value != defaults.get(name)
    }


def _scrubbed(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _scrubbed(part) for name, part in value.items()}
    if isinstance(value, list):
        return [_scrubbed(part) for part in value]
    if not isinstance(value, str):
        return value
    if leaves_folder(value):
        return PureWindowsPath(value).name.strip(".~") or "absent"
    if "://" in value:
        address = urlsplit(value)
        return address._replace(netloc=address.netloc.rpartition("@")[2], query="", fragment="").geturl()
    return value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def _pairs(table: Mapping[str, Any]) -> list[str]:
    bare = {name: name if name.isascii() and name.isidentifier() else _toml(name) for name in table}
    return [f"{bare[name]} = {_toml(value)}" for name, value in table.items()]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(_pairs(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
