"""Finds views for a program about objects whose sites are shown only by photographs. Each view has sites of its own."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from geoexam.builders.programs.objects.search import Found, Shot, aimed, slide
from geoexam.builders.programs.objects.staging import ObjectStaged
from geoexam.builders.programs.photographing import Matcher, photographed, shapes_on
from geoexam.builders.programs.setting import Setting
from geoexam.facts import Drop
from geoexam.programs.interpreter import Run, arguments_of, photographed_in, swapped, walk
from geoexam.programs.matching import LEAST_CONTRAST
from geoexam.programs.objects.targets import SITES_APART, WAYS, the_dot
from geoexam.records import Marks, Step

_QUARTERS = np.array([(0, 0), (1, 1), (1, 0), (0, 1)])
_VIEWS_FOR_A_CONDITION, _VIEWS_OF_A_STAGE = 8, 3
_DECOYS_DRAWN, _MATCHED_FOR_A_DECOY = 150, 5


def with_sites(stages: list[ObjectStaged], setting: Setting, program: Step) -> Found:
    site = next((one for one in walk(program) if one.op == "site"), None)
    return _from_one_site(stages, setting, program, site) if site else _at_each_site(stages, setting, program)


def _at_each_site(stages: list[ObjectStaged], setting: Setting, program: Step) -> Found:
    sites, answer, found = photographed_in(program), None, list[tuple[str, Shot]]()
    assert sites is not None
    for staged in stages:
        if len(found) > _VIEWS_OF_A_STAGE or not len(views := aimed(staged, setting, program, _VIEWS_FOR_A_CONDITION)):
            continue
        for steps, placed in islice(photographed(Run(staged.stage, views), setting, program, sites), _VIEWS_OF_A_STAGE):
            answer = Run(staged.stage, placed)(steps)
            if answer.keys and not answer.dull:
                found.append((answer.keys[0], Shot(staged, placed, partial(photographed_in, steps))))
    if answer is None:
        raise Drop("no_clear_answer")
    return program, answer, found


def _from_one_site(stages: list[ObjectStaged], setting: Setting, program: Step, site: Step) -> Found:
    """A plain dot stands in for the site, in each quarter in turn. The other sites are chosen once a view is."""
    answer, found, failure = None, [], Drop("no_clear_answer")
    for quarter in _QUARTERS:
        x, y = ((0.22 + 0.31 * quarter + setting.rng.uniform(0, 0.25, 2)) * setting.side).astype(int).tolist()
        dot = the_dot(Marks(shape="dot", names=("",), points=((x, y),)))
        try:
            _, answer, shots = slide(stages, setting, swapped(program, site, dot))
        except Drop as drop:
            failure = drop
            continue
        for key, shot in shots:
            found.append((key, replace(shot, sites=partial(_sites_around, shot, (x, y), site, setting))))
    if answer is None:
        raise failure
    return program, answer, found


def _sites_around(shot: Shot, point: tuple[int, int], site: Step, setting: Setting) -> Marks:
    """The point, and decoys on either side of it, so that it has its place among them."""
    given, side, rng = arguments_of(site), setting.side, setting.rng
    sites: Marks = given["marks"]
    assert sites.photo_px is not None
    smooth, contrast = (shot.placed.view(0, one) for one in shapes_on(shot.staged.stage, sites.photo_px))
    matcher = Matcher(smooth, sites.photo_px) if contrast[point[::-1]] >= LEAST_CONTRAST else None
    if not (matcher and matcher.fit_one_place([point]).all()):
        raise Drop("site_is_not_distinct")
    pool = rng.randint(sites.photo_px, side - sites.photo_px, (_DECOYS_DRAWN, 2))
    pool = pool[contrast[pool[:, 1], pool[:, 0]] >= LEAST_CONTRAST]
    # The fainter come first, since a bold shape catches the eye with no search.
    pool = pool[np.argsort(contrast[pool[:, 1], pool[:, 0]] * rng.uniform(1, 3, len(pool)))]
    axis, sign = WAYS[given["way"]]
    ahead, chosen = sign * (pool[:, axis] - point[axis]) / side, [point]
    for is_there, wanted in ((ahead > SITES_APART, given["place"]), (-ahead > SITES_APART, len(sites.names))):
        for x, y in pool[is_there][: _MATCHED_FOR_A_DECOY * (wanted - len(chosen))].tolist():
            is_apart = np.abs(np.subtract(chosen, (x, y))).max(axis=1).min() > sites.photo_px
            if len(chosen) < wanted and is_apart and matcher.fit_one_place([(x, y)]).all():
                chosen.append((x, y))
        if len(chosen) < wanted:
            raise Drop("site_is_not_distinct")
    return sites.model_copy(update={"points": tuple(chosen[place] for place in rng.permutation(len(chosen)))})
