"""`GET /metrics`, for Prometheus.

Clients choose the names of spaces and subscriptions, so only so many become labels, and the rest are summed. Those are
the oldest that the token may read: any choice that followed the load would start new series for ever. The count goes
in steps, between other clients' requests, so a scrape is not of one instant.
"""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from aiohttp import web

from linda import __version__
from linda.engine.state.access import EVERY_SPACE, Grant
from linda.engine.state.state import State
from linda.errors import LindaError
from linda.server.context import GRANT, HUB
from linda.server.hub import Hub
from linda.space.space import Space
from linda.wire.rights import Right

if TYPE_CHECKING:
    from prometheus_client import Metric

NAMED_SPACES = 200  # with up to thirteen series each, a small load for any Prometheus
NAMED_BACKLOGS = 500
REST = "*"  # which no space can be called
_DEAD = ".dead"
_STEP = 500  # spaces; a millisecond or two

_CODES = [LindaError.code, *(kind.code for kind in LindaError.__subclasses__())]


class Tally(NamedTuple):
    spaces: int
    visible: int
    held: int
    delayed: int
    dead: int
    waiters: int
    subscriptions: int
    written: int
    taken: int
    pending: int
    running: int
    done: int
    failed: int
    cancelled: int


_EVAL_STATES = Tally._fields[-5:]
_NO_EVALS = (0,) * len(_EVAL_STATES)


class Scrape(NamedTuple):
    """A collector, as prometheus-client knows them."""

    hub: Hub
    tallies: dict[str, Tally]
    lags: dict[tuple[str, str], int]  # by space and subscription

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client import PROCESS_COLLECTOR

        yield from self._of_spaces()
        yield from self._of_server()
        yield from PROCESS_COLLECTOR.collect()

    def _of_spaces(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily as Counter
        from prometheus_client.core import GaugeMetricFamily as Gauge

        tuples = Gauge("linda_tuples", "Tuples in a space.", labels=["space", "state"])
        dead = Gauge("linda_dead_tuples", "Tuples that have died in a space.", labels=["space"])
        waiters = Gauge("linda_waiters", "Requests that wait on a space.", labels=["space"])
        subscriptions = Gauge("linda_subscriptions", "Subscriptions to a space.", labels=["space"])
        written = Counter("linda_written", "Tuples written to a space.", labels=["space"])
        taken = Counter("linda_taken", "Tuples taken from a space.", labels=["space"])
        evals = Gauge("linda_evals", "Evals that a space keeps.", labels=["space", "state"])
        for space, tally in self.tallies.items():
            tuples.add_metric([space, "visible"], tally.visible)
            tuples.add_metric([space, "held"], tally.held)
            tuples.add_metric([space, "delayed"], tally.delayed)
            if tally.dead or not space.endswith(_DEAD):
                dead.add_metric([space.removesuffix(_DEAD)], tally.dead)
            waiters.add_metric([space], tally.waiters)
            subscriptions.add_metric([space], tally.subscriptions)
            written.add_metric([space], tally.written)
            taken.add_metric([space], tally.taken)
            for status in _EVAL_STATES if tally[-len(_EVAL_STATES) :] != _NO_EVALS else ():
                evals.add_metric([space, status], getattr(tally, status))
        lag = Gauge("linda_lag", "Stored events that are not yet handled.", labels=["space", "subscription"])
        for labels, events in self.lags.items():
            lag.add_metric(labels, events)
        yield from (tuples, dead, waiters, subscriptions, written, taken, evals, lag)
        yield Gauge("linda_spaces", "Spaces that the token may read.", sum(t.spaces for t in self.tallies.values()))

    def _of_server(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily as Counter
        from prometheus_client.core import GaugeMetricFamily as Gauge
        from prometheus_client.core import InfoMetricFamily as Info

        state = self.hub.engine.state
        yield Info("linda", "The server's version.", {"version": __version__})
        yield Gauge("linda_serving", "0 while the server is stopping or cannot use its store.", self.hub.is_answering)
        yield Gauge("linda_clients", "Clients known, connected or not.", len(state.sessions))
        refusals = Counter("linda_refusals", "Requests refused.", labels=["code"])
        for code in _CODES:  # from zero, or `rate` would miss the first of each
            refusals.add_metric([code], self.hub.complaints.counts.get(code, 0))
        yield refusals
        if (memory := state.memory).limit is not None:
            yield Gauge("linda_memory_bytes", "The estimate that --max-memory bounds.", memory.used)
            yield Gauge("linda_memory_limit_bytes", "The value of --max-memory.", memory.limit)


async def serve_metrics(request: web.Request) -> web.Response:
    from prometheus_client.exposition import choose_encoder

    hub = request.app[HUB]
    encode, media = choose_encoder(request.headers.get("Accept", ""))
    state, grant = hub.engine.state, request[GRANT]
    scrape = Scrape(hub, await _tallies(state, grant), await _lags(state, grant))
    return web.Response(body=encode(scrape), headers={"Content-Type": media})


async def _tallies(state: State, grant: Grant) -> dict[str, Tally]:
    tallies: dict[str, Tally] = {}
    names = state.spaces.in_use()
    for start in range(0, len(names), _STEP):
        step = [name for name in names[start : start + _STEP] if state.spaces.is_in_use(name)]
        if grant.on(EVERY_SPACE) < Right.READ:
            step = grant.readable(step)
        figures = [_figures(state, state.spaces.get(name) or Space(name, state.context)) for name in step]
        room = max(0, NAMED_SPACES - len(tallies))
        tallies.update(zip(step[:room], map(Tally._make, figures), strict=False))
        if rest := figures[room:]:
            so_far = [tallies[REST]] if REST in tallies else []
            tallies[REST] = Tally._make(map(sum, zip(*so_far, *rest, strict=True)))
        await asyncio.sleep(0)
    return tallies


async def _lags(state: State, grant: Grant) -> dict[tuple[str, str], int]:
    lags: dict[tuple[str, str], int] = {}
    for count, durable in enumerate([*state.subscribers.durables.values()], 1):
        terms = durable.subscription.terms
        if grant.has_all(Right.READ, durable.subscription.interest.spaces):
            labels = (terms.space, terms.stored_as or "") if len(lags) < NAMED_BACKLOGS else (REST, REST)
            lags[labels] = lags.get(labels, 0) + durable.backlog.lag
        if count % _STEP == 0:
            await asyncio.sleep(0)
    return lags


def _dead(state: State, space: Space) -> int:
    """Dead tuples count with their living space, which is older and so more often named; alone if it is gone."""
    if space.name.endswith(_DEAD):
        return 0 if state.spaces.is_in_use(space.name.removesuffix(_DEAD)) else space.visible.rows.size
    dead = state.spaces.get(space.name + _DEAD)
    return 0 if dead is None else dead.visible.rows.size


def _figures(state: State, space: Space) -> tuple[int, ...]:
    """In the order of a `Tally`, which would take longer to make than all of this."""
    evals = state.evals.counts.get(space.name)
    return (
        1,
        space.visible.rows.size,
        space.held.rows.size,
        space.delayed.rows.size,
        _dead(state, space),
        len(state.waiters.on(space.name)),
        len(state.router.on(space.name)),
        space.written,
        space.taken,
        *(map(evals.__getitem__, _EVAL_STATES) if evals else _NO_EVALS),
    )
