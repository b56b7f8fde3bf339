"""The review of a plan or a wave as lines of text, and a wave's as Markdown."""

from collections.abc import Iterator

from upgate.cli import replies
from upgate.cli.remote import Json
from upgate.engine.markdown import escaped


def lines(reply: Json) -> Iterator[str]:
    """Yield a plan's review, for a terminal."""
    import msgspec

    from upgate.engine import review  # The engine is slow to import, and other client commands do without it.

    plan = msgspec.convert(reply, review.PlanReview)
    facts = review.summary(plan)
    evidence = facts.pop("Evidence")
    yield f"upgrade/{plan.upgrade}  {plan.cluster}: {plan.title}"
    yield from (f"  {label}: {text}" for label, text in facts.items())
    yield from (f"  {note}" for note in plan.notes)
    for step, facts, concerns, gate_notes in review.in_words(plan):
        yield from ("", f"{step.number}. {step.title}  step/{step.id}  {step.state}")
        yield from (f"  {label}: {text}" for label, text in facts.items())
        yield from (f"  Write: {write}" for write in step.writes)
        yield from (f"  Gate {g.name}, {g.result}{', waived' if g.waived else ''}: {g.message}" for g in concerns)
        yield from (f"  Gates. {note}" for note in gate_notes)
    yield from ("", review.SCHEDULE_ASSUMES, review.GATES_RUN_AGAIN) if plan.steps else ()
    yield from (f"Warning: {warning}" for warning in plan.warnings)
    yield from [f"It cannot be approved now. {plan.left_out}"] if plan.left_out else []
    yield from _first_signatures(reply["covered"]["steps"])
    yield from filter(None, [plan.barred])
    yield f"Evidence: {evidence}"


def _first_signatures(covered: list[Json]) -> Iterator[str]:
    """Yield who has signed as the first of two, and on which terms."""
    for step in (each for each in covered if each["signed_by"]):
        change = step["change_number"] and f"for {step['change_number']}"
        details = filter(None, (step["signed_by"], change, replies.terms(step["signed_terms"])))
        yield f"step/{step['id']} is signed by {', '.join(details)}."


def as_list(outline: Iterator[str]) -> str:
    """Turn lines that are indented by two spaces for each level into a nested Markdown list."""
    return "\n".join(f"{' ' * (len(line) - len(line.lstrip(' ')))}- {escaped(line)}" for line in outline)
