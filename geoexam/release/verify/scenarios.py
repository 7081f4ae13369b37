"""What `verify` checks of a program that a language model wrote. Its key is computed, like any program's."""

from geoexam.builders.gpt_collaboration.scenarios.notation import as_text
from geoexam.builders.gpt_collaboration.schemas import Agreement, ProgramReply, tidy
from geoexam.records import Question
from geoexam.release.folder import Release
from geoexam.release.verify.written import stored_replies


def fault_in_scenario(release: Release, question: Question) -> str | None:
    """The stem is free text, so what binds it to the program is that a checker was shown both, and agreed."""
    evidence = question.provenance.evidence
    scenario, program = evidence.scenario, evidence.program
    if scenario is None or program is None or question.method != "gpt_collaboration":
        return f"its method is {question.method}, which its evidence does not bear out"
    for name in scenario.files:
        release.path(name)
    replies = stored_replies(release, question, scenario.reply)
    if tidy(replies[scenario.reply].parsed(ProgramReply).stem) not in program.phrases.values():
        return "its wording is not the one in the writer's reply"
    stem = next((str(one.was) for one in evidence.corrections if one.of == "stem"), question.question)
    checks = [replies[call["file"]] for call in question.provenance.model_calls if call.get("role") == "checker"]
    for reply in checks:
        shown = reply.request["messages"][-1]["content"][0]["text"].splitlines()
        if stem not in shown or as_text(program.steps) not in shown or reply.parsed(Agreement).flaw != "none":
            return "its checker did not find that this wording means this program"
    return None if checks else "no checker has compared its wording with its program"
