"""Which groups a node should give away. A move costs its subscribers a gap, so a rough balance is left alone."""

from linda import effort
from linda.cluster.registry import Member
from linda.engine.handoff import Mover

_TOLERANCE = 0.25  # of the mean


def surplus(mover: Mover, fence: int, members: list[Member], leaving: bool) -> dict[str, int]:
    """A space of each group that is to go, and its heir. It may pause."""
    others = [member for member in members if member.fence != fence and member.is_well and not member.leaving]
    counts = {member.fence: member.load.get("groups", 0) for member in others}
    kept = mover.load()["groups"]
    mean = (kept + sum(counts.values())) / (len(counts) + 1)
    if not counts or not (leaving or kept - min(counts.values()) > max(1, _TOLERANCE * mean)):
        return {}
    heirs = {}
    for space in effort.each(mover.lightest_first(), 2):
        heir = min(counts, key=counts.__getitem__)
        if not leaving and (kept - counts[heir] < 2 or kept <= mean):
            break
        heirs[space], kept, counts[heir] = heir, kept - 1, counts[heir] + 1
    return heirs
