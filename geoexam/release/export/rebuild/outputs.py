"""What models and people gave, which cannot be computed again."""

import re
from collections.abc import Iterator
from pathlib import Path

from geoexam.builders.gpt_collaboration.accounts import expert_texts
from geoexam.models.reply_store import Replies
from geoexam.release.export.rows import ExportJob
from geoexam.review.verdicts.ledger import public_files
from geoexam.workspace import Workspace

_PSEUDONYM = re.compile(r"(reviewer|expert)-\d+")


def model_outputs(job: ExportJob, workspace: Workspace) -> Iterator[tuple[str, Path]]:
    """Segment Anything's masks and encodings, and the replies of writers and checkers, but not of examinees."""
    models, replies = workspace.settings.models, Replies(workspace.replies)
    builders = {one.name for one in (models.writer, models.text_only, *models.checkers) if one}
    calls = [replies.get(path.stem) for path in sorted(replies.root.glob("calls/*/[!.]*.json"))]
    paths = [replies.path(call.key) for call in calls if call and call.model in builders]
    # Look-alikes are found in the encodings, whose last digits differ between machines.
    patterns = ("masks/*/[!.]*.json", "embeddings/*/[!.]*.npz") if workspace.settings.sam.assist else ()
    masks = [path for pattern in patterns for path in sorted(workspace.store.root.glob(pattern))]
    yield from ((path.relative_to(workspace.root).as_posix(), path) for path in (*paths, *masks))
    if masks or job.release.lock.models:  # Masks that gave no question may still have kept ground out.
        weights = ", ".join(job.release.lock.models) or "see [sam]"
        job.notes.append(
            f"To find its masks, the build needs Segment Anything's extra and the same weights: {weights}."
        )


def peoples_work(workspace: Workspace) -> Iterator[tuple[str, bytes]]:
    """Verdicts, withdrawals and experts' accounts, under pseudonyms."""
    yield from public_files(workspace).items()
    texts = expert_texts(workspace)
    # Sets are formed author by author, so authors stay distinct. `review pull` gives them pseudonyms already.
    authors = dict.fromkeys(text.author for text in texts.values() if not _PSEUDONYM.fullmatch(text.author))
    pseudonyms = {author: f"author-{number}" for number, author in enumerate(authors, start=1)}
    for account, text in texts.items():
        public = text.model_copy(update={"author": pseudonyms.get(text.author, text.author)})
        yield f"data/accounts/texts/{account}.json", public.model_dump_json(indent=1).encode()
