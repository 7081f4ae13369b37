"""The notation in which a model writes a program: Python's calls and assignments, which are read and never run."""

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from geoexam.builders.programs.setting import Setting
from geoexam.errors import InputError, unknown
from geoexam.programs import objects
from geoexam.programs.interpreter import OPERATIONS, arguments_of, kind_of, marks_in, swapped
from geoexam.programs.values import Answer, Flags
from geoexam.records import Marks, Step

_MOST_LINES, _MOST_STEPS, _MOST_MARKS, _LEAST_BOX_PX = 24, 120, 100, 8
_NOT_OFFERED = ("patch_cell", "looks_like")
"""The one shows a second image, which no scenario is about. The other only finds decoys."""
_COLOURS = {"origin": "cyan", "barrier": "magenta", "marks": "yellow"}
"""By parameter, as the phrases of the steps name them."""


def _makers() -> dict[str, Callable[..., Marks]]:
    """The methods of `Setting` that lay marks."""
    methods = inspect.getmembers(Setting, inspect.isfunction)
    return {
        name: one
        for name, one in methods
        if name[0] != "_" and name != "photographed" and one.__annotations__.get("return") is Marks
    }


def _steps() -> dict[str, Callable[..., Step]]:
    left_out = {*_NOT_OFFERED, *objects.__all__}  # A scenario's stage has no labelled objects.
    return {name: one.build for name, one in OPERATIONS.items() if not (one.predicts or name in left_out)}


def reference(phrases: Mapping[str, Sequence[str]]) -> str:
    """Every kind of mark and every step that there is, each with its types, its meaning and how a stem says it."""

    def entry(name: str, function: Callable[..., Any]) -> str:
        signature = inspect.signature(function)
        parameters = (
            f"{'*' * (one.kind is one.VAR_POSITIONAL)}{one.name}: {one.annotation.__name__}"
            + ("" if one.default is one.empty else f" = {one.default!r}")
            for one in signature.parameters.values()
            if one.name != "self"
        )
        said = (f'"{phrases[one][0]}"' for one in (name, f"{name}_note") if one in phrases and name in OPERATIONS)
        meaning = " ".join([*(function.__doc__ or "").split(), *said])
        return f"{name}({', '.join(parameters)}) -> {signature.return_annotation.__name__}  {meaning}".strip()

    marks, steps = ([entry(*pair) for pair in sorted(found.items())] for found in (_makers(), _steps()))
    return "\n".join(["# Marks", *marks, "", "# Steps", *steps])


def as_text(argument: object) -> str:
    """A program on one line, without the places of its marks."""
    if isinstance(argument, Step):
        return f"{argument.op}({', '.join(map(as_text, argument.of))})"
    if isinstance(argument, Marks):
        name = "s" if len(argument.names) > 1 else f" {argument.names[0]}".rstrip()
        return f"<{argument.colour} {argument.shape}{name}>"
    return f"{argument:.10g}" if isinstance(argument, int | float) else repr(argument)


def read_program(lines: Sequence[str], setting: Setting) -> Step:
    """Lays the marks in `setting`. Raises `InputError`, in words for the model, if the lines are no program."""
    try:
        statements = ast.parse("\n".join(line.strip() for line in lines)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"The program cannot be read: {error}.") from None
    if not 0 < len(statements) <= _MOST_LINES:
        raise InputError(f"A program has 1 to {_MOST_LINES} lines.")
    reader, last = _Reader(setting), None
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=expression):
                last = reader.names[name] = reader.value(expression)
            case ast.Expr(value=ast.Call(func=ast.Name(id="require"), args=[expression])):
                if not issubclass(kind_of(condition := reader.value(expression)), Flags):
                    raise InputError("require takes a condition on a single mark.")
                setting.require(condition)
            case ast.Expr(value=expression):
                last = reader.value(expression)
            case _:
                raise InputError(f"`{ast.unparse(statement)}` is neither `name = call(...)` nor a call.")
    if not isinstance(last, Step) or kind_of(last) is not Answer:
        raise InputError("The last line has to be a step that gives an Answer.")
    return _named_apart(last, setting)


def _named_apart(program: Step, setting: Setting) -> Step:
    """Marks are named group by group, so two groups would have the same names, and single marks none."""
    yellow = [one for one in marks_in(program) if one.colour == "yellow" and one.shape != "view"]
    singles = [one for one in setting.pools if one in yellow and len(one.points) == 1]
    if len(yellow) > max(1, len(singles)):
        raise InputError("The yellow marks have to be one group, or else single marks laid one by one.")
    for old, new in zip(singles, setting.apart(*singles) if singles else (), strict=True):
        program = swapped(program, old, new)
    return program


class _Reader:
    def __init__(self, setting: Setting) -> None:
        self.setting, self.view_m = setting, setting.side * setting.gsd_m
        self.names: dict[str, Any] = {}

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=str() as text):
                return text
            case ast.Constant(value=int() | float() as number) if number <= self.view_m**2:
                return number
            case ast.Name(id=name) if name in self.names:
                return self.names[name]
            case ast.Call(func=ast.Name(id=name), args=positional, keywords=named):
                arguments = [*map(self.value, positional)], {str(one.arg): self.value(one.value) for one in named}
                try:
                    return self._marks(name, *arguments) if name in _makers() else self._step(name, *arguments)
                except (TypeError, ValueError, ArithmeticError, IndexError) as error:
                    raise InputError(f"{name} cannot take these arguments: {error}.") from None
        raise InputError(
            f"`{ast.unparse(node)}` is not a call, a text in quotes, a name from an earlier line, or a plain number "
            "that suits the view."
        )

    def _marks(self, name: str, positional: list[Any], named: dict[str, Any]) -> Marks:
        signature = inspect.signature(_makers()[name])
        for parameter, given in signature.bind(self.setting, *positional, **named).arguments.items():
            most = {int: _MOST_MARKS, float: 1}.get(signature.parameters[parameter].annotation)
            if most and given > most:
                raise ValueError(f"there are at most {_MOST_MARKS} marks, and sizes are shares of the view's side")
        marks = Marks.model_validate(_makers()[name](self.setting, *positional, **named).model_dump())
        edges = [edge for points in marks.points for edge in points]
        if not 0 < len(marks.points) <= _MOST_MARKS or min(edges) < 0 or max(edges) > self.setting.side:
            raise ValueError("the marks do not fit in the view")
        boxes = marks.points if marks.shape not in ("dot", "line") else ()
        if any(min(right - left, bottom - top) < _LEAST_BOX_PX for left, top, right, bottom in boxes):
            raise ValueError("the marks are too small to see into")
        return marks

    def _step(self, name: str, positional: list[Any], named: dict[str, Any]) -> Step:
        if name not in (steps := _steps()):
            raise unknown("step", name, [*_makers(), *steps], "Use only those that are listed.")
        given = arguments_of(step := steps[name](*positional, **named))
        if not 0 < given.get("metres", 1) <= self.view_m / 2:
            raise ValueError("its metres have to be more than 0, and at most half the view's side")
        for parameter, colour in _COLOURS.items():
            if parameter in given and given[parameter].colour != colour:
                raise ValueError(f"`{parameter}` has to be {colour}")
        if _size(step) > _MOST_STEPS:
            raise InputError(f"The program has over {_MOST_STEPS} steps.")
        return step


def _size(step: Step) -> int:
    """A step that is used twice counts twice, as it does in a stem."""
    return 1 + sum(_size(one) for one in step.of if isinstance(one, Step))
