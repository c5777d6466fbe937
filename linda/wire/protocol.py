"""The constants of the framed protocol, which docs/protocol.md describes."""

VERSION = 1
REVISION = 5
"""Rises when something is added to this version. A server from before the first revision names none."""

JOB_OPTIONS = 2
"""The revision that brought claims by key, the options of evals, and schedules."""

TYPED_JOBS = 3
"""The revision that brought jobs whose arguments are rebuilt by annotations, and private and ephemeral evals."""

CONSUMER_GROUPS = 4
"""The revision that brought consumer groups, claims of events, aggregates and absences."""

OPERATING = 5
"""The revision that brought `retry`, `clear`, `release`, `deadlocks`, and `aside` on takes and reads."""

PATH = "/v1/connect"
TUNNEL_PATH = "/v1/tunnel"
SUBPROTOCOL, TOKEN_SUBPROTOCOL = "linda", "linda.token."
DEFAULT_PORT, RELAY_PORT = 7411, 7412

# The second item of a reply.
DONE = 0  # the request's result follows
FAILED = 1  # [code, message] follows, and the request had no effect
AGAIN = 2  # send the request again: there is probably something for it, and this proves that the caller is alive
NOTE = 3  # a warning for the user follows; the request goes on
EVENTS = 4  # [epoch, number of the first entry, entries] of the client's stream follow
MOVED = 5  # the address of the node that owns the request's place follows; send the request there
ROSTER = 6  # a cluster's nodes follow

# The first item of an entry in a stream.
EVENT = 0  # then its rows, and the subscriptions that it is for
GAP = 1  # then a subscription, and how many events it missed here
VERSION_MARK = 2  # then a subscription, and the version of the update that takes effect here
ENDED = 3  # then a subscription, and why
GROUP = 4  # then a subscription, and the name of its causal group from here on; at first that is its space's
LEFT = 5  # then a subscription, whose group has moved to another node
UNSETTLED = 6  # then a subscription, for which the server keeps events that it sent before a restart or a move
RECALLED = 7  # then a subscription, whose events up to here have been taken back

KEYED = "key:"  # with 64 hex digits, the client that stands for an Idempotency-Key; it never cancels a request
NO_CALL = 0  # in place of a request's id: the reply concerns the whole connection
LONGEST_SEALED = 512  # bytes of arguments that may come sealed
PAGE = 10_000  # the most tuples in one reply
PAGE_BYTES = 16 * 2**20  # about the most bytes of tuples in one reply, unless it has only one
SILENCE = 60.0  # seconds after which a silent host is taken for gone

NO_ATTEMPT = "this costs a job no attempt"
"""Ends the refusals of a full server. Every client reports a failed attempt as text, which then quotes this."""
FULL_PAUSE = 1.0  # seconds before such a job is tried again
