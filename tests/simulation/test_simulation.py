"""SIMULATION_SEEDS chooses the seeds: `0-19999` is a soak, and `17` replays one, with its history if it fails."""

import os
import re

import pytest

from linda.engine import cancelling, ephemeral, outcomes, presence, subscribers, subscribing, transactions
from linda.engine.access import Grant
from linda.events.stream import Feed, Stream
from linda.space.transaction import Transaction
from linda_client._api.consumer import Consumer
from linda_client._api.decoding import Decoder
from linda_client._protocol.router import Router
from tests.simulation.audiences import Broadcast, Latecomers, Relay, Tuners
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


@pytest.mark.parametrize("first", SEEDS[::_BATCH])
def test_the_promises_hold_through_faults(first):
    simulate(range(first, min(first + _BATCH, SEEDS.stop)))


def nothing(*arguments):
    return None


def handle_on_receipt(subscription, once=False, take=Consumer._take):
    if event := take(subscription, once):
        subscription.conclude(event[0], None)
    return event


def withdraw_held_orphans_too(state, owners, withdraw=ephemeral.withdraw_orphans):
    for client in filter(None, map(state.clients.get, owners)):
        for seq, space in list(state.commons.owned.get(client.id, {}).items()) if client.gone else ():
            space.release([space.place_of(seq)[0]])
    withdraw(state, owners)


def excuse_everyone(state, client, catch_up=presence.catch_up):
    state.awake_since = state.commons.now + 3
    catch_up(state, client)


def require_memory_regardless(state, tx, tuples, freed=0):
    state.commons.memory.require(tuples)


def give_back_untold(state, client, tx, space, rows, seq, give_back=cancelling._give_back):
    give_back(state, client, tx, space, rows, 0)


def hand_over_at_once(router, session, now, hand_over=Router._hand_over):
    session.revision = 0
    return hand_over(router, session, now)


SABOTAGE = {
    "retry bookkeeping": (outcomes, "remember", nothing, Handover, "doubled|lost"),
    "giving back": (cancelling, "_give_back", nothing, Handover, "lost"),
    "leases": (transactions, "_watch_lease", nothing, Jobs, "still waiting"),
    "forgetting clients": (presence, "_clear", nothing, Handover, "leaked"),
    "word of a gap": (Feed, "miss", nothing, Broadcast, "unheard"),
    "resuming a stream": (Stream, "resume", nothing, Broadcast, "unheard"),
    "closing a stream": (Stream, "close", nothing, Broadcast, "leaked"),
    "existing tuples": (Feed, "begin_with", nothing, Latecomers, "unheard"),
    "judging again": (Decoder, "accepts", lambda *arguments: True, Tuners, "stale"),
    "waiting for the handler": (Consumer, "_take", handle_on_receipt, Relay, "never handled"),
    "room for a result": (transactions, "require_memory", require_memory_regardless, Jobs, "no room for the result"),
    "sparing a job its attempt": (transactions, "NO_ATTEMPT", "never said", Jobs, "dead because"),
    "sparing a held ephemeral tuple": (ephemeral, "withdraw_orphans", withdraw_held_orphans_too, Errands, "doubled"),
    "voiding a replaced take": (outcomes, "supersede", nothing, Settings, "back from being removed"),
    "telling of a take once": (cancelling, "_give_back", give_back_untold, Parcels, "taken twice"),
    "refusing an ousted subscriber": (subscribing, "_require_last", nothing, Relay, "ousted"),
    "a grace of each client's own": (presence, "catch_up", excuse_everyone, Jobs, "still waiting"),
    "aliases for groups": (subscribers, "_disguised", lambda entry, *rest: entry, Payroll, "told to"),
    "rights on others' spaces": (Grant, "has_all", lambda *arguments: True, Payroll, "told to"),
    "order through a move": (Router, "_hand_over", hand_over_at_once, Bursts, "out of order"),
    "following the clock": (Server, "read_clock", nothing, Reminders, "stamped"),
    "charging for drafts": (Transaction, "_charge", nothing, Transfers, "miscounted"),
}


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
