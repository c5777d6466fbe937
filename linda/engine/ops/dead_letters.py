"""The request that retries a dead tuple."""

from linda.engine.state.model import Call
from linda.engine.state.state import State
from linda.errors import InvalidRequest, SpaceFull
from linda.match.row import NO_METADATA
from linda.wire.messages.dead_letters import Revive


def revive(state: State, call: Call, message: Revive) -> bool | None:
    """Retry a dead tuple. `space` is the living one, since a right on its dead space alone is not enough."""
    dead = state.spaces.to_read(f"{message.space}.dead")
    if (row := dead.visible.rows.get(message.seq)) is None:
        return None
    if (row[4] or NO_METADATA).unfinished:
        raise InvalidRequest("this tuple describes a failed eval, and is not its result: repeat the eval instead")
    space = state.spaces.to_write(message.space)
    space.check_classes([row[1]])
    if space.capacity is not None and space.size + space.drafted >= space.capacity:
        raise SpaceFull(f"{space.name!r} has no room for the tuple: its capacity is {space.capacity:,}")
    dead.take([row], dead.visible)
    space.add([row[1]], row[3])
    return True
