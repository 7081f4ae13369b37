"""The one interpreter. A step is a function of the values of the steps in it, and its annotations are its types."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any

import numpy as np

from geoexam.errors import InputError
from geoexam.programs.masks import Mask
from geoexam.programs.stage import MEASURING, MOST_DATES, Placements, Stage
from geoexam.programs.things import Things
from geoexam.programs.values import Amounts
from geoexam.records import Marks, Step

_WINDOWS_TRIED = 24
_MOST_MASKS, _MOST_MASK_BYTES = 3 * MOST_DATES, 150_000_000
"""`nearness` takes three for each date."""


@dataclass(frozen=True)
class Operation:
    compute: Callable[..., Any]
    build: Callable[..., Step]
    signature: inspect.Signature
    """Without the first parameter, which is the stage for a mask or for things, and the run for anything else."""
    needs_scale: bool
    reads: Callable[..., list[Step]] | None = None
    """From the step's arguments, the masks that it measures without being given them."""
    predicts: bool = False
    """Whether it reads a withheld date, as no other step may."""


OPERATIONS: dict[str, Operation] = {}


def operation(
    needs_scale: bool = False,
    ranks: bool = False,
    reads: Callable[..., list[Step]] | None = None,
    predicts: bool = False,
) -> Callable[[Callable[..., Any]], Callable[..., Step]]:
    """Registers a function, and gives in its place one that builds a step with the same arguments."""

    def register(compute: Callable[..., Any]) -> Callable[..., Step]:
        name, whole = compute.__name__, inspect.signature(compute)
        signature = whole.replace(parameters=list(whole.parameters.values())[1:])

        @wraps(compute)
        def build(*positional: Any, **named: Any) -> Step:
            bound = signature.bind(*positional, **named)
            bound.apply_defaults()
            for parameter, given in _spread(signature, bound.args):
                wanted, found = signature.parameters[parameter].annotation, kind_of(given)
                if not (issubclass(found, wanted) or (wanted, found) == (float, int)):
                    raise InputError(f"{name} takes {wanted.__name__} as `{parameter}`, not {found.__name__}.")
            if not ranks and any(isinstance(one, Step) and one.op == "among" for one in bound.args):
                raise InputError(f"`among` filters a ranking, and {name} is none. Join conditions with `both`.")
            return Step(op=name, of=tuple(int(one) if isinstance(one, bool) else one for one in bound.args))

        build.__signature__ = signature  # type: ignore[attr-defined]
        OPERATIONS[name] = Operation(compute, build, signature, needs_scale, reads, predicts)
        return build

    return register


def _spread(signature: inspect.Signature, arguments: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    """Each argument with the name of its parameter. A last one with a star takes all that are left."""
    names = list(signature.parameters)
    return ((names[min(place, len(names) - 1)], one) for place, one in enumerate(arguments))


def computed(step: Callable[..., Step]) -> Callable[..., Any]:
    """The function behind a step, for another step that has values in hand."""
    return OPERATIONS[step.__name__].compute


def kind_of(argument: object) -> type:
    return OPERATIONS[argument.op].signature.return_annotation if isinstance(argument, Step) else type(argument)


def arguments_of(step: Step) -> dict[str, Any]:
    """By name. A parameter with a star has a tuple."""
    return OPERATIONS[step.op].signature.bind(*step.of).arguments


def walk(step: Step) -> list[Step]:
    """Every step once, each after those that it needs."""
    return list(dict.fromkeys(_nested(step)))


def _nested(step: Step) -> Iterator[Step]:
    for one in step.of:
        if isinstance(one, Step):
            yield from _nested(one)
    yield step


def marks_in(step: Step) -> list[Marks]:
    """The last are those that the answer is about."""
    return list(dict.fromkeys(one for inner in walk(step) for one in inner.of if isinstance(one, Marks)))


def photographed_in(step: Step) -> Marks | None:
    """The dots that are shown by photographs, if any are."""
    return next((one for one in marks_in(step) if one.photo_px), None)


def measured_in(step: Step) -> list[Step]:
    """The masks that are measured, without those that only go into other masks."""
    given = (one for inner in walk(step) if kind_of(inner) is not Mask for one in (*inner.of, *_read_by(inner)))
    return list(dict.fromkeys(one for one in given if isinstance(one, Step) and kind_of(one) is Mask))


def things_in(step: Step) -> list[Step]:
    """The things that are asked about, without those that only go into others. Most programs have none."""
    given = (one for inner in walk(step) if kind_of(inner) is not Things for one in inner.of)
    return list(dict.fromkeys(one for one in given if isinstance(one, Step) and kind_of(one) is Things))


def _read_by(step: Step) -> list[Step]:
    reads = OPERATIONS[step.op].reads
    return reads(*step.of) if reads else []


def predicts(step: Step) -> bool:
    return any(OPERATIONS[one.op].predicts for one in walk(step))


def swapped(step: Step, old: Step | Marks, new: Step | Marks) -> Step:
    parts = (new if one == old else swapped(one, old, new) if isinstance(one, Step) else one for one in step.of)
    return Step(op=step.op, of=tuple(parts))


def as_drawn(program: Step) -> Step:
    """What siblings have in common: all but the places of dots that are shown by photographs."""
    marks = photographed_in(program)
    return swapped(program, marks, marks.model_copy(update={"points": ()})) if marks else program


def needs_scale(step: Step) -> bool:
    return any(OPERATIONS[one.op].needs_scale for one in walk(step))


_masks: dict[tuple[Stage, Step], Mask] = {}
"""The last used comes last. They grow as they are measured, which no ready-made cache allows for."""


def mask_of(stage: Stage, step: Step) -> Mask:
    """Masks are of the whole stage, so every placement and every question on it shares them."""
    with MEASURING:
        if (mask := _masks.pop((stage, step), None)) is None:
            given = (mask_of(stage, one) if isinstance(one, Step) else one for one in step.of)
            mask = OPERATIONS[step.op].compute(stage, *given)
            while len(_masks) >= _MOST_MASKS or sum(one.size for one in _masks.values()) > _MOST_MASK_BYTES:
                del _masks[next(iter(_masks))]
        _masks[stage, step] = mask
        return mask


def forget_masks() -> None:
    """For a build that is done with a stage. A mask and what is measured of it take up to 60 MB."""
    with MEASURING:
        _masks.clear()


def things_of(stage: Stage, step: Step) -> Things:
    """Like masks, they are of the whole stage."""
    if stage.labels is None:
        raise InputError("A step about objects belongs in a family of an object task, such as object_counting.")
    with MEASURING:
        if step not in stage.labels.found:
            given = (things_of(stage, one) if isinstance(one, Step) else one for one in step.of)
            stage.labels.found[step] = OPERATIONS[step.op].compute(stage, *given)
        return stage.labels.found[step]


@dataclass(frozen=True)
class Run:
    stage: Stage
    placements: Placements
    guessing: bool = False
    """Takes the middle of each interval and leaves out the margins of conditions, as a hasty reader would."""
    reasons: bool = False
    """For a reasoning question, which is worth asking with few true marks, but not without a tempting one."""
    _values: dict[Step, Any] = field(default_factory=dict)

    def __call__(self, step: Step) -> Any:
        if kind_of(step) is Mask:
            return mask_of(self.stage, step)
        if kind_of(step) is Things:
            return things_of(self.stage, step)
        if step not in self._values:
            value = OPERATIONS[step.op].compute(self, *(self(one) if isinstance(one, Step) else one for one in step.of))
            if self.guessing and isinstance(value, Amounts):
                middle = (value.low + value.high) / 2
                value = replace(value, low=middle, high=middle)
            self._values[step] = value
        return self._values[step]

    @property
    def view_m(self) -> float:
        return self.placements.side * self.stage.gsd_m

    def one_by_one(self, promising: np.ndarray, most: int = _WINDOWS_TRIED) -> Iterator[int]:
        """The first few promising placements, for a step that has to look at each view whole. The rest stay unclear."""
        yield from np.flatnonzero(promising)[:most].tolist()
