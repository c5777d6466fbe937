"""What can go wrong. Each fault strikes one process, or a server, and is over within `seconds`."""

from asyncio import CancelledError


def cut(world, process, seconds):
    if wire := _wire_of(world, process):
        for lane in (wire.up, wire.down):
            lane.sever(noticed_after=world.random.choice([0, seconds]))


def lose_replies(world, process, seconds):
    if wire := _wire_of(world, process):
        wire.down.sever(noticed_after=seconds)


def strand_requests(world, process, seconds):
    """The client gives up on a connection whose last requests are yet to arrive."""
    if wire := _wire_of(world, process):
        wire.up.stall(seconds)
        wire.down.sever(noticed_after=seconds / 2)


def delay(world, process, seconds):
    if wire := _wire_of(world, process):
        world.random.choice([wire.up, wire.down]).stall(seconds)


def repeat(world, process, seconds):
    if wire := _wire_of(world, process):
        for frame in wire.sent[-world.random.randint(1, 5) :]:
            wire.up.send(frame)


def cancel(world, process, seconds):
    for task in process.tasks:
        if world.random.random() < 0.7:
            process.do(task.interrupt, CancelledError())


def freeze(world, process, seconds):
    process.freeze(seconds)


def kill(world, process, seconds):
    """Its host may die with it, and then the server is slow to notice."""
    if (wire := _wire_of(world, process)) and world.random.random() < 0.5:
        wire.up.sever(noticed_after=seconds)
    world.replace(process)


def fail_commits(world, process, seconds):
    world.random.choice(world.servers).failures = world.random.randint(1, 3)


def restart(world, process, seconds):
    world.random.choice(world.servers).crash(downtime=seconds)


def fill_memory(world, process, seconds):
    server = world.random.choice(world.servers)
    server.limit_memory(full=True)
    world.clock.after(seconds, server.limit_memory, False)


def step_clock(world, process, seconds):
    """The system's clock jumps ahead, or back by so little that whatever was delayed still comes in time."""
    world.set_skew(world.greatest_skew + world.random.choice([-seconds, seconds, 3600]))


def move(world, process, seconds):
    if world.cluster and world.cluster.owners:
        world.cluster.move(world.random.choice(sorted(world.cluster.owners)), world.random.choice(world.servers))


def _wire_of(world, process):
    return world.random.choice(process.connection.wires or [None])


FAULTS = [cut, lose_replies, strand_requests, delay, repeat, cancel, freeze, kill]
FAULTS += [fail_commits, restart, fill_memory, step_clock]
