"""A space as a list and a loop, sharing no code with the real one."""

from dataclasses import dataclass
from itertools import count
from math import inf


@dataclass(eq=False)
class Entry:
    seq: int
    fields: tuple
    due: float  # in a draft, both times count from the commit
    expires: float
    holder: int | None = None
    author: int | None = None  # the transaction whose draft it is


class NaiveSpace:
    def __init__(self):
        self.now = 0.0
        self.entries = []
        self.keys = {}  # each with the transaction that reserves it, and its end
        self.replacing = []  # each transaction's tests for what its commit removes
        self._seqs = count(1)

    def sleep(self, seconds):
        self.now += seconds
        self._drop(lambda e: e.holder is None and e.author is None and e.expires <= self.now)
        self.keys = {key: (tx, end) for key, (tx, end) in self.keys.items() if tx or end > self.now}

    def find(self, accepts, tx=None, state="visible"):
        seen = [e for e in self.entries if e.author in (None, tx) and state in ("any", self._state(e))]
        return sorted((e for e in seen if accepts(e.fields)), key=lambda e: e.seq)

    def out(self, tuples, tx, ttl, delay, replace, unless, once, once_for):
        if once in self.keys or (unless and any(unless(e.fields) for e in self.entries)):
            return False
        if replace and tx:
            self.take(self.find(replace, tx), tx)
            self._drop(lambda e: e.author == tx and replace(e.fields))
            self.replacing.append((tx, replace))
        elif replace:
            self._drop(lambda e: e.author is None and replace(e.fields))
        start = 0 if tx else self.now
        if once is not None:
            self.keys[once] = tx, start + (once_for or inf)
        for fields in tuples:
            self.entries.append(Entry(next(self._seqs), fields, start + (delay or 0), start + (ttl or inf), author=tx))
        return True

    def take(self, entries, tx):
        for entry in entries:
            entry.holder = tx
        self._drop(lambda e: e in entries and e.author == tx)

    def commit(self, tx):
        tests = [accepts for owner, accepts in self.replacing if owner == tx]
        self._drop(lambda e: e.holder == tx or (e.author is None and any(accepts(e.fields) for accepts in tests)))
        for e in sorted(self.entries, key=lambda e: e.seq):
            if e.author == tx:
                e.seq, e.author, e.due, e.expires = next(self._seqs), None, e.due + self.now, e.expires + self.now
        self.keys |= {key: (None, self.now + end) for key, (owner, end) in self.keys.items() if owner == tx}

    def abort(self, tx):
        self._drop(lambda e: e.author == tx)
        for entry in self.entries:
            if entry.holder == tx:
                entry.holder = None
        self.keys = {key: use for key, use in self.keys.items() if use[0] != tx}
        self.sleep(0)

    def _state(self, entry):
        if entry.holder:
            return "held"
        return "delayed" if entry.due > (0 if entry.author else self.now) else "visible"

    def _drop(self, unwanted):
        self.entries = [entry for entry in self.entries if not unwanted(entry)]
