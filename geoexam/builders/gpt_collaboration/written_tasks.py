"""Runs the written tasks of one city."""

from collections import Counter
from collections.abc import Sequence

from geoexam.answers.reasoning_tasks import REASONING_TASKS
from geoexam.builders.catalogue import load_catalogue
from geoexam.builders.generate import Recipe
from geoexam.builders.gpt_collaboration.asking import NOT_STORED, Cast
from geoexam.builders.gpt_collaboration.material import Gatherer
from geoexam.builders.gpt_collaboration.scenarios.commissions import Commissioner
from geoexam.builders.gpt_collaboration.scenarios.composing import Composer
from geoexam.builders.gpt_collaboration.siblings import Siblings
from geoexam.builders.gpt_collaboration.tasks import ACCOUNT_TASKS, SHOWS
from geoexam.builders.gpt_collaboration.writing import Writing
from geoexam.builders.site import Site
from geoexam.records import Batch, Funnel


def write(site: Site, recipes: Sequence[Recipe], writing: Writing) -> dict[str, Batch]:
    """A batch for each task, or none at all: an outage or a spent budget is raised. Finished calls are stored."""
    workspace, settings = writing.workspace, writing.workspace.settings.writing
    dropped: dict[str, Counter[str]] = {recipe.task.name: Counter() for recipe in recipes}
    commissioner, catalogue = Commissioner(site, settings), load_catalogue(workspace.root)
    by_program = [name for name in SHOWS if writing.may_program(name) and commissioner.can_serve(catalogue.tasks[name])]
    gatherer = Gatherer(site, settings, workspace.store, [name for name in REASONING_TASKS if name not in by_program])
    materials, commissions = {}, []
    for recipe in recipes:
        if (name := recipe.task.name) in by_program:
            commissions += commissioner.commissions(recipe, dropped[name])
        else:
            materials[name] = gatherer.gather(recipe, dropped[name])
    cast = Cast(workspace, site.city.name, replays=bool(writing.lacking))
    described = (one for task, own in materials.items() if task in ACCOUNT_TASKS for one in own)
    sets = [
        *Siblings(workspace, cast, writing.prompts, dropped).write(described),
        *Composer(site, workspace.store, cast, writing.prompts, dropped).write(commissions),
        *writing.reasoning(cast, writing.prompts, settings, dropped).write(
            {task: own for task, own in materials.items() if task not in ACCOUNT_TASKS}
        ),
    ]
    batches = {}
    for task, reasons in dropped.items():
        own = tuple(questions for questions in sets if questions[0].task == task)
        kept = sum(map(len, own))
        funnel = Funnel(proposed=kept + reasons.total(), kept=kept, dropped=dict(sorted(reasons.items())))
        if NOT_STORED in reasons and not kept:
            batches[task] = Batch(city=site.city.id, task=task, skipped=writing.lacking)
        else:
            batches[task] = Batch(city=site.city.id, task=task, sets=own, funnel=funnel)
    return batches
