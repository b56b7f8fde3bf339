from upgate.gate import Firmness, Verdict, gate, passed, unknown
from upgate.plan import Mode
from upgate.platforms.hypershift.facts import Facts
from upgate.platforms.hypershift.scripts import has_release, image_for
from upgate.script import Situation


@gate("release-image", Firmness.ABSOLUTE)
def release_image(situation: Situation) -> Verdict | None:
    """HyperShift takes an image and not a version, so without one there is nothing to write."""
    facts, step = situation.snapshot.section(Facts), situation.step
    item = facts.pool(step.pool) if step.pool else facts.cluster
    if situation.plan.mode is Mode.GATE or has_release(item, step):
        return None
    if image := image_for(step, facts.cluster):
        return passed(f"{step.to_version} is {image}.")
    return unknown(
        f"No release image is known for {step.to_version}.",
        [item.object],
        remedy="Set a channel that offers it, or plan again with the option `images`.",
    )
