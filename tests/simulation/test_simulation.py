"""SIMULATION_SEEDS chooses the seeds: `0-19999` is a soak, and `17` replays one, with its history if it fails."""

import os
import re

import pytest

from linda.engine.ops import cancel, dead_letters, subscribe
from linda.engine.sessions import lifecycle, transactions
from linda.engine.state import subscribers
from linda.engine.state.access import Grant
from linda.engine.state.ephemeral import Ephemeral
from linda.engine.state.evals import Evals
from linda.engine.state.outcomes import Outcomes
from linda.engine.state.schedules import Schedules
from linda.events.durable import Backlog
from linda.events.stream import Feed, Stream
from linda.space.journal import Changes, Journal
from linda.space.keyed import KeyedQueues
from linda.space.steps import Steps
from linda.space.transaction import Transaction
from linda_client._api.consumer import Consumer
from linda_client._api.decoding import Decoder
from linda_client._protocol.router import Router
from tests.simulation.audiences import Broadcast, Latecomers, Relay, Tuners
from tests.simulation.groups import Books, Shifts, Unpaid
from tests.simulation.jobs import Graphs, Limited, Orders, Ticks
from tests.simulation.mending import Redeliveries, Repairs
from tests.simulation.mixtures import Bursts, Errands, Parcels, Payroll, Reminders, Settings
from tests.simulation.server import Server
from tests.simulation.workloads import Handover, Jobs, Transfers
from tests.simulation.world import World

_BATCH = 50


def chosen_seeds():
    first, _, last = os.environ.get("SIMULATION_SEEDS", "0-249").partition("-")
    return range(int(first), int(last or first) + 1)


SEEDS = chosen_seeds()


def simulate(seeds, only=None):
    for seed in seeds:
        world = World(seed, only)
        try:
            world.run()
        except Exception as failure:
            replay = f"SIMULATION_SEEDS={seed} pytest tests/simulation -k promises"
            raise AssertionError(f"seed {seed}: {failure!r}\nTo replay it: {replay}") from failure
        finally:
            if len(SEEDS) == 1:
                print(*(f"{when:.4f} {' '.join(map(str, what))}" for when, *what in world.history), sep="\n")


@pytest.mark.parametrize("first", [SEEDS[0], *(pytest.param(n, marks=pytest.mark.slow) for n in SEEDS[_BATCH::_BATCH])])
def test_the_promises_hold_through_faults(first):
    simulate(range(first, min(first + _BATCH, SEEDS.stop)))


def nothing(*arguments):
    return None


def handle_on_receipt(subscription, once=False, take=Consumer._take):
    if event := take(subscription, once):
        subscription.conclude(event[0], None)
    return event


def withdraw_held_orphans_too(ephemeral, owners, withdraw=Ephemeral.withdraw):
    for session in filter(None, map(ephemeral._sessions.get, owners)):
        for seq, name in list(ephemeral._context.ephemeral.get(session.id, {}).items()) if session.gone else ():
            space = ephemeral._spaces[name]
            space.release([space.find_row(seq)[0]])
    withdraw(ephemeral, owners)


def excuse_everyone(state, session, catch_up=lifecycle.catch_up):
    state.sessions.listening_since = state.clock.now + 3
    catch_up(state, session)


def require_memory_regardless(state, tx, tuples, freed=0, require=transactions.require_memory):
    require(state, None, tuples)


def give_back_untold(state, client, tx, space, rows, seq, give_back=cancel._give_back):
    give_back(state, client, tx, space, rows, 0)


def hand_over_at_once(router, session, now, hand_over=Router._hand_over):
    session.revision = 0
    return hand_over(router, session, now)


def hold_nothing_back(journal, held):
    journal.seal()
    return Changes()


def move_on_unrecorded(schedules, schedule, move_on=Schedules.move_on):
    with schedules._context.journal.suspended():
        move_on(schedules, schedule)


def return_twice(space, dead, rows, send=dead_letters._return_to_space):
    send(space, dead, rows)
    space.add([rows[0][1]], "")


def store_only_the_new(backlog, notices, revision=None, store=Backlog.store):
    if revision is None:
        store(backlog, notices)


SABOTAGE = {
    "retry bookkeeping": (Outcomes, "remember", nothing, Handover, "doubled|lost"),
    "giving back": (cancel, "_give_back", nothing, Handover, "lost"),
    "leases": (transactions, "_watch_lease", nothing, Jobs, "still waiting"),
    "forgetting clients": (lifecycle, "_clear", nothing, Handover, "leaked"),
    "word of a gap": (Feed, "miss", nothing, Broadcast, "unheard"),
    "resuming a stream": (Stream, "resume", nothing, Broadcast, "unheard"),
    "closing a stream": (Stream, "close", nothing, Broadcast, "leaked"),
    "existing tuples": (Feed, "begin_with", nothing, Latecomers, "unheard"),
    "judging again": (Decoder, "accepts", lambda *arguments: True, Tuners, "stale"),
    "waiting for the handler": (Consumer, "_take", handle_on_receipt, Relay, "never handled"),
    "room for a result": (transactions, "require_memory", require_memory_regardless, Jobs, "no room for the result"),
    "sparing a job its attempt": (transactions, "NO_ATTEMPT", "never said", Jobs, "dead because"),
    "sparing a held ephemeral tuple": (Ephemeral, "withdraw", withdraw_held_orphans_too, Errands, "doubled"),
    "voiding a replaced take": (Outcomes, "supersede", nothing, Settings, "back from being removed"),
    "telling of a take once": (cancel, "_give_back", give_back_untold, Parcels, "taken twice"),
    "refusing an ousted subscriber": (subscribe, "_require_unchanged", nothing, Relay, "ousted"),
    "a grace of each client's own": (lifecycle, "catch_up", excuse_everyone, Jobs, "still waiting"),
    "aliases for groups": (subscribers, "_disguised", lambda entry, *rest: entry, Payroll, "told to"),
    "rights on others' spaces": (Grant, "has_all", lambda *arguments: True, Payroll, "told to"),
    "order through a move": (Router, "_hand_over", hand_over_at_once, Bursts, "out of order"),
    "following the clock": (Server, "read_clock", nothing, Reminders, "stamped"),
    "locking a paused step's group": (Steps, "_check", nothing, Settings, "IndexError|doubled|lost"),
    "holding back a paused unit's changes": (Journal, "hold_back", hold_nothing_back, Handover, "doubled|lost"),
    "counting what is in progress": (KeyedQueues, "follow_progress", nothing, Orders, "over a limit|out of order"),
    "limiting an eval's key": (KeyedQueues, "follow_progress", nothing, Limited, "over a limit|out of order"),
    "passing an end on": (Evals, "_propagate", nothing, Graphs, "still waiting"),
    "storing the next tick": (Schedules, "move_on", move_on_unrecorded, Ticks, "doubled"),
    "blocking a group's key": (KeyedQueues, "follow_progress", nothing, Books, "out of order"),
    "keeping a key's member through a restart": (Backlog, "restore", nothing, Shifts, "two at once"),
    "taking back a member's events": (Backlog, "give_back", nothing, Shifts, "still waiting"),
    "withdrawing an absence": (Backlog, "cancel", nothing, Unpaid, "fired, though paid"),
    "finding absences after a restart": (Backlog, "scheduled", lambda backlog: (), Unpaid, "fired, though paid"),
    "remembering a clear": (Outcomes, "remember", nothing, Repairs, "lost"),
    "retrying a tuple once": (dead_letters, "_return_to_space", return_twice, Repairs, "doubled"),
    "storing a retried event": (Backlog, "store", store_only_the_new, Redeliveries, "lost"),
    "charging for drafts": (Transaction, "_charge", nothing, Transfers, "miscounted"),
}


@pytest.mark.slow
@pytest.mark.parametrize("part", SABOTAGE)
def test_an_engine_with_a_part_taken_out_is_caught(monkeypatch, part):
    owner, function, substitute, workload, complaint = SABOTAGE[part]
    monkeypatch.setattr(owner, function, substitute)
    for seed in range(300):
        try:
            simulate([seed], only=workload)
        except AssertionError as failure:
            if re.match(f"seed {seed}: .*({complaint})", str(failure)):
                return
    pytest.fail(f"no seed complained of {complaint}")


def test_a_seed_replays_the_same_run():
    def timeline(seed):
        world = World(seed)
        world.run()
        return [event[:3] for event in world.history]  # the rest may hold an eval's id, which is random

    for seed in range(5):
        assert timeline(seed) == timeline(seed) != timeline(seed + 1)
