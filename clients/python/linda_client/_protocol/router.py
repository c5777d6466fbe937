"""The client's view of a cluster, with no I/O: one `ClientSession` for each node, and which of them a call goes by.

The client stays connected to every node, under one id and one series of request ids. So wherever a group goes, its
holds and outcomes find their client there, and a call can simply be sent again by another connection. That happens
when a node answers *moved*, or drops out of the roster. A node that is merely silent is waited for.

The caller holds the shell's lock, but for `route`.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from linda_client._protocol.call import Call

if TYPE_CHECKING:
    from linda_client._protocol.session import ClientSession

_MOST_ROUTES = 100_000


class Cluster:
    def __init__(self, seed: "ClientSession", dial: Callable[[str], "ClientSession"]) -> None:
        """`seed` leads to the address that the user gave. It is kept even while its node is not in the roster."""
        self.protocols = [seed]
        self.members: dict[str, ClientSession] = {}
        self._dial = dial
        self._routes: dict[str, ClientSession] = {}
        self._roster_time = 0.0
        self._turn = 0

    def route(self, call: Call) -> "ClientSession":
        """A call that has no place goes to each node in turn."""
        if (place := call.place) and (protocol := self._routes.get(place)):
            return protocol
        members = list(self.members.values()) or self.protocols[:1]
        choice = [protocol for protocol in members if protocol.ready] or members
        self._turn += 1
        protocol = choice[self._turn % len(choice)]
        if place:
            if len(self._routes) >= _MOST_ROUTES:
                self._routes.clear()
            protocol = self._routes.setdefault(place, protocol)  # so that the calls for a place keep their order
        return protocol

    def moved(self, place: str, node: str, calls: list[Call]) -> None:
        heir = self._protocol_for(node)
        heir.take_on(calls)
        self._routes[place] = heir  # last, so that another thread's new call comes behind these

    def hear(self, roster: dict[str, Any], now: float) -> None:
        if roster["time"] <= self._roster_time or not roster["nodes"]:
            return
        self._roster_time = roster["time"]
        for node in roster["nodes"]:
            self._protocol_for(node)
        for node in sorted(self.members.keys() - roster["nodes"]):
            self._retire(self.members.pop(node), now)

    def rescue(self, protocol: "ClientSession", now: float) -> None:
        """Calls are routed without the lock, so a thread may have chosen a node just as it left the roster."""
        if protocol.retired and self.members and protocol not in self.members.values():
            self._retire(protocol, now)

    def _protocol_for(self, node: str) -> "ClientSession":
        if node not in self.members:
            if self.protocols[0].node != node:
                self.protocols = [*self.protocols, self._dial(node)]
            self.members[node] = self.protocols[0 if self.protocols[0].node == node else -1]
        return self.members[node]

    def _retire(self, gone: "ClientSession", now: float) -> None:
        self._routes = {place: protocol for place, protocol in list(self._routes.items()) if protocol is not gone}
        if gone is not self.protocols[0]:
            self.protocols = [protocol for protocol in self.protocols if protocol is not gone]
        bequests: dict[ClientSession, list[Call]] = {}
        for call in gone.retire(now):
            bequests.setdefault(self.route(call), []).append(call)
        for heir, calls in bequests.items():
            heir.take_on(calls)
