"""Subscribing in tests, the same on either client."""

from linda_client import Timeout
from tests.rig.waiting import PATIENCE


def opened(subscribing):
    """The subscription that a call of `subscribe` makes. It ends with its client."""
    return subscribing.__enter__()


def unwrapped(space):
    """A space for a callback to use. With asyncio, the client awaits the call that the callback returns."""
    return vars(space).get("_target", space)


def take(subscription, count):
    return [subscription.next(PATIENCE) for _ in range(count)]


def drain(subscription):
    """Every event so far. It needs no waiting, since a publisher returns only after the server has routed."""
    events = []
    while True:
        try:
            events.append(subscription.next(0))
        except Timeout:
            return events


def numbers(events):
    return [event[-1] for event in events]
