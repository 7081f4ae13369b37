"""What every command shares: its two options, its output, and how errors end it."""

import functools
import io
import json
import logging
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any, ParamSpec

import typer

P = ParamSpec("P")
Command = Callable[..., None]

Folder = Annotated[Path, typer.Option("-C", metavar="DIR", help="The workspace.")]
Levels = Annotated[list[str] | None, typer.Option("--level", help="Only easy, medium or hard; may be repeated.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
HERE = Path()


def new_app(help: str) -> typer.Typer:
    return typer.Typer(
        help=help, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )


def command(function: Callable[P, None]) -> Callable[P, None]:
    """Sends progress to standard error, marks the workspace as in use, and turns expected errors into messages."""

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        from geoexam.errors import GeoexamError, naming_a_full_disk
        from geoexam.io import progress

        log, has_terminal = logging.getLogger("geoexam"), bool(sys.stderr and sys.stderr.isatty())
        handler = progress.Display() if has_terminal else logging.StreamHandler(sys.stderr)
        log.handlers, log.propagate = [handler], False
        log.setLevel(progress.STEP if has_terminal else logging.INFO)
        if isinstance(sys.stdout, io.TextIOWrapper):  # A console that lacks a letter must not end the command.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with naming_a_full_disk(), _in_use(function.__name__, kwargs.get("folder")):
                function(*args, **kwargs)
        except KeyboardInterrupt:
            print("Stopped. Finished work is kept: run the same command again for the rest.", file=sys.stderr)
            raise typer.Exit(130) from None
        except (GeoexamError, OSError) as error:
            is_bad_path = isinstance(error, PermissionError | FileExistsError | NotADirectoryError | IsADirectoryError)
            message = (
                f"{error}. Check the path, its permissions and the free space."
                if isinstance(error, OSError)
                else str(error)
            )
            print(f"Error: {message}", file=sys.stderr)
            if kwargs.get("as_json"):
                print(json.dumps({"error": message}))
            raise typer.Exit(getattr(error, "exit_code", 2 if is_bad_path else 1)) from None
        finally:
            handler.close()
            log.handlers, log.propagate = [], True

    return run


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def outlive_readers() -> None:
    """When a reader such as `head` leaves, the command still finishes its work, and exits as that went."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and not stream.isatty():
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True))


def _in_use(name: str, folder: object) -> AbstractContextManager[None]:
    from geoexam.io.locks import in_use
    from geoexam.io.text import locate

    # `clean` makes its own claim, and `review serve`, which runs for weeks, needs nothing that it frees.
    if name in ("clean", "serve") or not isinstance(folder, Path):
        return nullcontext()
    return in_use(locate(folder.expanduser()), name.strip("_").replace("_", "-"))


def show(result: Any, as_json: bool, *lines: str) -> None:
    from geoexam.store import to_json

    print(to_json(result, indent=1) if as_json else "\n".join(lines))


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns, with numbers to the right."""
    cells = [list(header), *([f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    numeric = [any(isinstance(row[column], int) for row in rows) for column in range(len(header))]
    return "\n".join(
        "  ".join(
            cell.rjust(w) if right else cell.ljust(w) for cell, w, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    )


def next_step(words: str, folder: Path) -> str:
    """A command that can be pasted."""
    return f"Next: geoexam {words}{'' if folder == HERE else f' -C {shlex.quote(str(folder))}'}"


def locate_benchmark(name: str, folder: Path) -> Path:
    from geoexam.errors import InputError

    root = folder.expanduser()
    for path in (Path(name).expanduser(), root / "releases" / name, root / name):
        if path.exists():
            return path.resolve()
    raise InputError(
        f"There is no release or benchmark {name}. Give its path, or a version and its workspace with -C DIR."
    )
