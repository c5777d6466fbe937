"""What can go wrong. Each fault strikes one process, or the server, and is over within `seconds`."""

from asyncio import CancelledError


def cut(world, process, seconds):
    if wire := process.connection.wire:
        for lane in (wire.up, wire.down):
            lane.sever(noticed_after=world.random.choice([0, seconds]))


def lose_replies(world, process, seconds):
    if wire := process.connection.wire:
        wire.down.sever(noticed_after=seconds)


def strand_requests(world, process, seconds):
    """The client gives up on a connection whose last requests are yet to arrive."""
    if wire := process.connection.wire:
        wire.up.stall(seconds)
        wire.down.sever(noticed_after=seconds / 2)


def delay(world, process, seconds):
    if wire := process.connection.wire:
        world.random.choice([wire.up, wire.down]).stall(seconds)


def repeat(world, process, seconds):
    if wire := process.connection.wire:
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
    if (wire := process.connection.wire) and world.random.random() < 0.5:
        wire.up.sever(noticed_after=seconds)
    world.replace(process)


def fail_commits(world, process, seconds):
    world.server.failures = world.random.randint(1, 3)


def restart(world, process, seconds):
    world.server.crash(downtime=seconds)


FAULTS = [cut, lose_replies, strand_requests, delay, repeat, cancel, freeze, kill, fail_commits, restart]
