"""One eval: its options, how far it has got, and its record."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from linda.limits import UNLIMITED
from linda.space import records
from linda.space.clock import Timer
from linda.wire import cbor, protocol
from linda.wire.clipping import clip, clipped
from linda.wire.messages.evals import Eval

_LONGEST_SEARCHED = 100_000  # characters of a traceback


class Terms(NamedTuple):
    """The options of an eval that outlast its start. Each is the argument of that name."""

    bare: bool = False
    after: Sequence[Sequence[str]] = ()
    backoff: float = 0.0
    retry_on: Sequence[str] | None = None
    time_limit: float | None = None
    priority: float = 0
    limit_key: Any = None
    at_once: int = 1
    once: Any = None
    keep_for: float | None = None
    ttl: float | None = None
    typed: bool = False
    private: bool = False
    holder: str | None = None  # in place of `ephemeral`: the id of the session with which it goes

    @classmethod
    def of(cls, message: Eval) -> "Terms":
        """The terms of a request."""
        return cls(**{name: value for name, value in vars(message).items() if name in cls._field_defaults})

    @property
    def revision(self) -> int:
        """The revision that an evaluator must know, not to ignore any of them."""
        if self.holder:
            return protocol.TYPED_JOBS
        return protocol.JOB_OPTIONS if self.after or self.retry_on is not None or self.time_limit else 0

    def is_typed(self, module: str | None, payload: Any) -> bool:
        """Whether this active field is a call by name that only a newer evaluator rebuilds, and perhaps its pickle."""
        return self.typed and bool(module) and type(payload) is list and len(payload) == 4


class Failure(NamedTuple):
    """Why an eval failed."""

    traceback: str
    type: str = "linda.errors.EvalError"
    message: str = ""
    inherited: bool = False  # from an eval that it awaited

    @classmethod
    def of(cls, traceback: str, type: str | None = None, message: str | None = None) -> "Failure":
        """What an evaluator leaves unsaid is read from the traceback, if that is Python's."""
        searched = traceback if len(traceback) < _LONGEST_SEARCHED else clipped(traceback)
        if type is None and (raised := re.findall(r"^([A-Za-z_][\w.<>]*)(?:: (.*))?$", searched, re.MULTILINE)):
            type, message = raised[-1]
        return cls(
            clipped(traceback), type or cls._field_defaults["type"], clipped(traceback if message is None else message)
        )


@dataclass(eq=False, slots=True)
class Job:
    """An active field that has been queued."""

    position: int  # or `ORPHAN`
    seq: int
    raised: int = 0


ORPHAN = -1
"""The position of a job whose eval ended while it ran. It still counts against its key."""


@dataclass(eq=False, slots=True)
class Computation:
    """One eval, from its start until its record is dropped."""

    space: str
    id: str
    source: str
    attempts: int
    fields: list[Any]  # an active field is its own description until it is computed
    terms: Terms
    born: int  # a seq
    submitted: float | None
    owner: str
    function: str
    active: list[Any]  # position, module and payload of each active field that has no job, while it may need one
    due: float | None = None
    jobs: list[Job] = field(default_factory=list)
    attempt: int = 0  # the number of the latest
    state: str = "pending"  # until it ends, even while it runs
    failure: Failure | None = None
    ended: float | None = None
    seq: int = 0  # of its tuple, finished or dead
    result: str = "kept"  # then "delivered", and at last "freed"
    stop: bool = False  # it was cancelled, and its function is to be stopped
    aliases: Sequence[str] = ()  # the ids of evals with its `once` key, which were committed too late

    # The rest is not stored.
    why_pickled: str | None = None
    awaits: Sequence["Computation"] = ()
    lacking: int = 0  # how many of those are not done
    awaited_by: dict["Computation", None] = field(default_factory=dict)
    running: int = 0  # jobs
    pins: int = 0  # open transactions that run it, or will await it
    progress: Any = None
    version: int = 0  # changes with its status and progress; 0 until somebody asks
    counted_as: str = ""
    weight: int = 0  # of its result, once an eval that awaits it has asked
    timer: Timer | None = None

    @property
    def status(self) -> str:
        """Its state, as users see it."""
        return "running" if self.running and self.ended is None else self.state

    @property
    def has_live_job(self) -> bool:
        """Whether one of its fields is queued or running. An `ORPHAN` does not count."""
        return any(job.position != ORPHAN for job in self.jobs)

    @property
    def is_lost(self) -> bool:
        """Whether it has failed or was cancelled."""
        return self.state in ("failed", "cancelled")

    @property
    def contents(self) -> tuple[Any, ...]:
        """The values that it keeps, for weighing."""
        terms = self.terms
        kept = self.active, self.progress, terms.limit_key, terms.once, [*terms.after], [*self.aliases]
        return *self.fields, *kept, *(terms.retry_on or ()), *(self.failure or ())

    def record(self) -> records.Eval:
        """Its stored form."""
        failure, usual = self.failure, Terms._field_defaults
        return records.Eval(
            *(self.space, self.id, self.source, self.attempts),
            jobs=[[job.position, job.seq, job.raised] for job in self.jobs],
            state=self.state,
            error=failure and failure.traceback,
            ended=self.ended,
            seq=self.seq,
            fields=cbor.pack_fields(tuple(self.fields)),
            terms={name: cbor.pack(value) for name, value in self.terms._asdict().items() if value is not usual[name]},
            born=self.born,
            submitted=self.submitted,
            owner=self.owner,
            function=self.function,
            active=[[position, module, cbor.pack(payload)] for position, module, payload in self.active],
            due=self.due,
            attempt=self.attempt,
            cause=failure and [*failure[1:]],
            result=self.result,
            stop=self.stop,
            aliases=[*self.aliases],
        )

    @classmethod
    def of(cls, record: records.Eval) -> "Computation":
        """The eval that a record describes."""
        jobs, error = [Job(*job) for job in record.jobs], record.error
        return cls(
            *(record.scope, record.key, record.source, record.attempts),
            fields=[cbor.unpack(value, UNLIMITED) for value in record.fields],
            terms=Terms(**{name: cbor.unpack(value, UNLIMITED) for name, value in (record.terms or {}).items()}),
            born=record.born or record.seq or (jobs[0].seq if jobs else 0),
            submitted=record.submitted,
            owner=record.owner,
            function=record.function,
            active=[(position, module, cbor.unpack(each, UNLIMITED)) for position, module, each in record.active],
            due=record.due,
            jobs=jobs,
            attempt=record.attempt,
            state=record.state,
            failure=None if error is None else Failure(error, *record.cause) if record.cause else Failure.of(error),
            ended=record.ended,
            seq=record.seq,
            result=record.result,
            stop=record.stop,
            aliases=record.aliases,
        )


def function_of(module: str | None, payload: Any) -> str:
    """What an active field runs, for people to read."""
    match payload:
        case [str(name), *_] if module:
            return clip(f"{module}:{name}")
    return "an expression" if module is None else module or "a pickled function"
