"""A relay: a server with no store, which hands the events of another to its own subscribers.

It is the ordinary engine and server, fed by the ordinary client. docs/relays.md has the design.

upstream.py   the client, and the one queue by which all that it hears reaches the engine
summary.py    the few subscriptions upstream that cover the many here
links.py      a link for each subscription here, which keeps upstream in step with it
ops.py        the requests that a relay serves, and its refusal of the rest
server.py     all of these, put together
"""
