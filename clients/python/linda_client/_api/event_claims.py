"""Claiming the stored events of a durable subscription or a group."""

from typing import Any, cast

from linda.errors import InvalidRequest, InvalidValue, Timeout, Unavailable
from linda.limits import UNLIMITED
from linda.wire import cbor, protocol
from linda_client._api.consumer import CLOSED, Consumer
from linda_client._api.take import ClaimLoop, ClaimT, Taking
from linda_client._api.upgrades import ask_for, predates
from linda_client._io.connection import Steps
from linda_client._protocol.inbox import Delivery, Packet
from linda_client._protocol.session import Call, Unreadable


class EventClaims(ClaimLoop[ClaimT]):
    """The state of a subscription's `claims` loop."""

    def __init__(self, consumer: Consumer, options: dict[str, Any], on_error: str) -> None:
        if not consumer.feed.is_stored:
            raise InvalidRequest("only a stored event can be claimed: subscribe with group= or durable=")
        consumer.require_no_callback()
        args = {"space": consumer.space.name, "subscription": consumer.feed.id} | options
        super().__init__(cast("Taking[ClaimT, Any, Any]", consumer.space), consumer.decoder, args, on_error)
        self._consumer = consumer

    def start(self) -> Any:
        """The loop, as its client's kind of generator."""
        return self._space._loop(self)

    def _claim(self) -> Steps[ClaimT | None]:
        consumer, space = self._consumer, self._space
        while consumer.feed.ended is None:
            if not predates(space._connection, protocol.CONSUMER_GROUPS):  # an old server cannot take events back
                consumer.make_way_for_claims()
            call = Call("claim", self._args)
            found = yield from ask_for(space._connection, "claims of events", call, protocol.CONSUMER_GROUPS)
            if found is None:
                raise Timeout(f"no event for {self._what} in {space.name!r} within {self._args['timeout']:g} s")
            if found is False:
                return None
            if found is True:  # the subscription has ended, or is being made again
                continue
            claim, delivery = space._Claim(space._client, call), self._delivery(*found[1])
            if not consumer.wants(delivery):
                yield from claim._commit()
                continue
            try:
                claim.match = consumer.decoder.match(delivery)
            except InvalidValue as error:
                yield from claim._abort(error=f"InvalidValue: {error}")
                raise Unreadable(error) from None
            return claim
        if consumer.feed.ended != CLOSED:
            raise Unavailable(consumer.feed.ended)
        return None

    def _delivery(self, row: list[Any]) -> Delivery:
        """Decode a row of the backlog. Each of its events gets that row's count of attempts."""
        stored, stale = row[1]
        events, extra = cbor.loads(stored, UNLIMITED)
        for event in events:
            event[4] = (event[4] or {}) | {"attempts": (row[4] or {}).get("attempts", 0)}
        return Delivery(Packet(events), (extra or {}) | {"stale": stale}, self._consumer.feed.version, 0)
