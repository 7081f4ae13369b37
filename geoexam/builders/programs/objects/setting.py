"""What a family about objects is given: the class to ask about, and ways to narrow it and to describe one of it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from geoexam.builders.programs.objects.staging import COVERS, ObjectStaged, Subject, shows
from geoexam.builders.programs.setting import Setting
from geoexam.facts import Drop
from geoexam.geo import bands, colours
from geoexam.programs import objects as o
from geoexam.programs.interpreter import things_of
from geoexam.programs.objects.targets import WAYS
from geoexam.programs.things import Things
from geoexam.records import Level, Marks, Step

_VIEWS_PROBED = 100
_PHOTO_SHARE, _SITES, _POOL_OF_SITES = 0.045, 8, 300


class ObjectSetting(Setting):
    """Its choices are made among what its stages surely have. A method raises `Drop` where that has nothing for it."""

    def __init__(
        self,
        subject: Subject,
        stages: Sequence[ObjectStaged],
        level: Level,
        side: int,
        rng: np.random.RandomState,
        has_options: bool,
    ) -> None:
        self._stages, staged = stages, stages[0]
        super().__init__(staged.stage, level, side, rng, has_options)
        self.kind, self._subject, self._staged = subject.kind, subject, staged
        self.typical = subject.typical_px / side
        """The usual length of an object, as a share of the view's side."""
        self.may_use_dots = True
        """Whether a description may start from a dot, which hints at where its target is."""
        self.has_scale = "scale" not in staged.stage.dates[0].chip.nominal
        self.has_colour = bool(self.kind.coloured) and bands.natural(staged.sources[0].plan.roles) == bands.TRUE_COLOUR

    def _found(self, things: Step) -> list[Things]:
        return [things_of(one.stage, things) for one in self._stages]

    def _some(self, *choices: Step, least: int = 1) -> Step:
        """One of these that the stage surely has enough of."""
        for number in self.rng.permutation(len(choices)):
            if max(one.sure.sum() for one in self._found(choices[number])) >= least:
                return choices[number]
        raise Drop("no_object_fits")

    def things(self, date: int = 0) -> Step:
        """All of the class. It may be ground, such as water, which can only be present or near."""
        if self._subject.is_cover:
            return o.cover(self.kind.name, self.kind.noun)
        return o.objects(self.kind.name, self.kind.noun, date)

    def each(self) -> Step:
        """All of the class, for a question that tells one from another."""
        if self._subject.is_spread or not any(one.distinct.any() for one in self._found(self.things())):
            raise Drop("no_object_stands_apart")
        return self.things()

    def all_known(self, things: Step) -> Step:
        """The same, if somewhere none of them is missing."""
        found = self._found(things)
        if not any((one.sure & one.on_known_ground).any() for one in found):
            raise Drop("labels_not_complete" if any(one.sure.any() for one in found) else "no_object_stands_apart")
        return things

    def in_colour(self, *taken: Step, least: int = 1) -> Step:
        """Those of a vivid colour other than that of any `taken`."""
        if not self.has_colour or self._subject.is_spread:
            raise Drop("no_clear_colour")
        steps = (o.coloured(self.things(), name, self.kind.in_colour(name)) for name in colours.REACH)
        try:
            return self._some(*(one for one in steps if one not in taken), least=least)
        except Drop:
            raise Drop("no_clear_colour") from None

    def in_two_colours(self, least: int) -> Step:
        """More than one colour gives, where there are two."""
        first = self.in_colour(least=least)
        names = " or ".join(sorted(str(one.of[1]) for one in (first, self.in_colour(first, least=least))))
        return o.coloured(self.things(), names, self.kind.in_colour(names))

    def of_a_kind(self, least: int = 4) -> Step:
        """Some of the class, with the rest as near misses."""
        colour = partial(self.first_of, partial(self.in_two_colours, least), partial(self.in_colour, least=least))
        ways = colour, lambda: self.narrowed(self.plain(), least=least)
        return self.first_of(*ways[:: 1 if self.rng.randint(4) else -1])

    def first_of(self, *ways: Callable[[], Step]) -> Step:
        """What the first of these gives that raises no `Drop`."""
        for way in ways[:-1]:
            try:
                return way()
            except Drop:
                continue
        return ways[-1]()

    def any_of(self, *ways: Callable[[], Step]) -> Step:
        return self.first_of(*(ways[number] for number in self.rng.permutation(len(ways))))

    def plain(self) -> Step:
        return self.all_known(self.each())

    def all_in_view(self) -> Step:
        """As `plain`, if some whole view is known to miss none."""
        for staged, found in zip(self._stages, self._found(things := self.plain()), strict=True):
            corners = self.rng.randint(0, np.subtract(staged.stage.shape[::-1], self.side - 1), (_VIEWS_PROBED, 2))
            if found.is_known(np.hstack([corners, corners + self.side])).any():
                return things
        raise Drop("labels_not_complete")

    def recognisable(self, least: int = 1) -> Step:
        """Things of which every one in a view is known: by their colour, or by complete labels."""
        by_colour = partial(self.in_colour, least=least)
        return self.first_of(*(by_colour, self.all_in_view)[:: 1 if self.rng.randint(3) else -1])

    def narrowed(self, things: Step, *, by_size: bool = True, least: int = 1) -> Step:
        """With one more condition: of shape, of length, or of nearness to another class."""
        choices = [o.elongated(things), *(o.beside(things, others) for others in self.others())]
        if by_size and self.has_scale:
            choices.append(self.longer(things))
        return self._some(*(one for one in choices if one.op != things.op), least=least)

    def longer(self, things: Step, share: float = 0.35) -> Step:
        """Those longer than a round length that about so great a share of them exceed."""
        lengths = np.concatenate([one.sides[one.distinct & one.shaped, 1] for one in self._found(things)])
        if not (self.has_scale and len(lengths)):
            raise Drop("no_object_fits" if self.has_scale else "scale_unknown")
        length = np.quantile(lengths, 1 - share * self.rng.uniform(0.7, 1.3)) * self.gsd_m
        return o.longer_than(things, float(f"{length:.2g}" if length > 10 else f"{length:.1g}"))

    def others(self) -> list[Step]:
        """The other classes on the same ground whose labels are complete."""
        layers = (one for (name, date), one in self._staged.layers.items() if name != self.kind.name and not date)
        labelled = [
            o.objects(one.kind.name, one.kind.noun)
            for one in layers
            if one.complete is not None and shows(self._staged.site, one)
        ]
        return labelled + [o.cover(name, COVERS[name]) for name in self._staged.covers if name != self.kind.name]

    def has_heights(self) -> bool:
        labels = (label for one in self._found(self.each()) for label in one.labels[one.distinct])
        return any(one.heights for one in self._stages) or any("height" in label.tags for label in labels)

    def changed(self) -> Step:
        """Those that are on one of two dates only."""
        return self._some(*(o.only_in(self.things(date), self.things(1 - date), date) for date in (0, 1)))

    def seen(self, things: Step) -> Step:
        return o.inside(things, self.view())

    def dot(self, margin: float = 0.3) -> Step:
        """As an anchor. Near the middle, it says little of where a target is."""
        if not self.may_use_dots:
            raise Drop("no_object_fits")
        return o.the_dot(self.dots(1, margin=margin))

    def landmark(self, things: Step) -> Step:
        """A target to describe others by, which is not one of `things` where there are two colours."""
        own = self.first_of(lambda: self.in_colour(things), lambda: things)
        seen = self.seen(own)
        return o.reference(o.largest(seen))

    @property
    def photo_px(self) -> int:
        return int(_PHOTO_SHARE * self.side) | 1

    def sites(self) -> Marks:
        """For a condition on each."""
        return self.photographed(self.photo_px, _SITES, _POOL_OF_SITES)

    def site(self) -> Step:
        """As an anchor: one of a few photographed sites. To tell which, all of them have to be found."""
        names = tuple(str(number + 1) for number in range(_SITES))  # Letters are for the marks that are drawn.
        sites = Marks(shape="dot", names=names, points=((0, 0),) * len(names), photo_px=self.photo_px)
        return o.reference(o.site(sites, self.one_of(*WAYS), self.one_of(3, 4)))

    def on_one_side(self, things: Step) -> Step:
        return o.toward(self.seen(things), self.landmark(things), self.one_of(*WAYS))

    def anchor(self, things: Step) -> Step:
        if self.level == "hard":
            return self.site()
        return self.dot() if self.may_use_dots and self.rng.randint(4) else self.landmark(things)

    def near_an_anchor(self, things: Step, *shares: float) -> Step:
        """Those within a round distance, of about one of these shares of the view's side."""
        if not self.has_scale:
            raise Drop("scale_unknown")
        return o.around(self.seen(things), self.anchor(things), self.metres(self.one_of(*shares) * self.side))

    def described(self, *, by_size: bool = True) -> Step:
        """A target, by as many steps as the level has. `by_size` allows lengths in metres, and so a scale bar."""
        things = self.recognisable(least=self.by_level(1, 3, 5))
        seen = self.seen(things)

        def narrow() -> Step:
            return self.narrowed(things, by_size=by_size, least=2)

        ways: list[Callable[[], Step]] = self.by_level(
            [lambda: o.only(seen), lambda: o.largest(seen)],
            [
                lambda: o.largest(seen, 2),
                lambda: o.nearest(seen, self.anchor(things)),
                lambda: o.largest(self.on_one_side(things)),
                lambda: o.largest(self.seen(narrow())),
            ],
            [
                lambda: o.nearest(seen, self.site()),
                lambda: o.nearest(seen, self.site(), 2),
                lambda: o.nearest(self.seen(narrow()), self.site()),
            ],
        )
        return self.any_of(*ways)

    def perhaps_absent(self) -> Step:
        """A target that some views have once and others not at all, though they have near misses."""
        things = self.recognisable()
        if self.level == "easy":
            return o.only(self.seen(things))
        if self.level == "hard":
            return o.only(self.near_an_anchor(things, 0.12, 0.15, 0.2))
        long = self.first_of(lambda: self.longer(things, 0.25), lambda: self.narrowed(things))
        ways = partial(self.near_an_anchor, things, 0.12, 0.2, 0.3), partial(self.seen, long)
        return o.only(self.first_of(*ways[:: 1 if self.may_use_dots or self.rng.randint(2) else -1]))

    def plots(self, count: int) -> Marks:
        """Squares that each have room for about one object. As many as fit, where that is fewer."""
        side = float(np.clip(self.typical * self.by_level(2.6, 2.2, 2.2), 0.035, 0.3))
        return self.squares(min(count, max(1, int(0.27 / (side + 0.03) ** 2))), side)

    def yards(self, count: int) -> Marks:
        """Unnamed rectangles that each have room for a few objects."""
        shortest, longest = np.clip(
            self.typical * np.array([1.15, self.by_level(3.6, 3.2, 2.6)]), (0.03, 0.06), (0.3, 0.5)
        )
        room = int(0.3 / ((shortest + longest) / 2 + 0.035) ** 2)
        return self.rectangles(min(count, max(2, room)), float(shortest), float(longest))
