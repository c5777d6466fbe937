"""Every parser and decoder, as a function of bytes. Each must give a value or one of our own errors, and soon."""

from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from datetime import UTC, datetime
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import NamedTuple
from zlib import crc32

from linda.analysis import formats
from linda.analysis.report import analyze
from linda.engine.state.schedules import next_tick
from linda.errors import LindaError
from linda.limits import DEFAULT_LIMITS
from linda.match.covering import Region
from linda.match.guard.typecheck import why_never_true
from linda.match.join.pattern import make_pattern
from linda.match.query import make_query
from linda.match.template.classes import parse_class
from linda.match.template.notation import parse_template, parse_tuple
from linda.match.values.canonical import same
from linda.match.values.printing import show_tuple
from linda.space.journal import Changes
from linda.store.encoding import Damaged, decode_commit, encode_commit
from linda.store.postgres.address import Address
from linda.wire import causes, cbor, framing, json
from linda_shell.colours import coloured
from linda_shell.files.importing import import_file
from linda_shell.output import Output
from linda_shell.parsing import parse
from linda_shell.source import passages
from tests.engine.bench import Bench
from tests.engine.listening import Listener, publish
from tests.fuzz import corpus, records
from tests.fuzz.mutation import mutated_bytes, mutated_cbor, mutated_in_place
from tests.match.guard.verdicts import row
from tests.match.join.streams import stored, stream

_PARAMS = {"n": 3}
_FIELDS = [2, -0.5, "a/b", [1, 2], {"k": 1}, *corpus.VALUES[2], *corpus.VALUES[4]]
_ROWS = [row(x, y, {"k": x}) for x in _FIELDS for y in (x, 2)]
_EVENTS = stream(*[(label, 3, y) for y in (2, 1, "a") for label in "qqf"])


class Target(NamedTuple):
    read: Callable
    seeds: list
    mutated: Callable = mutated_bytes
    refusals: tuple = (LindaError,)

    def run(self, data):
        with suppress(*self.refusals):
            self.read(data)


def _of_text(read, seeds):
    return Target(lambda data: read(data.decode(errors="surrogateescape")), [seed.encode() for seed in seeds])


def notation(text):
    parse_template(text, _PARAMS).resolve(_PARAMS).miss((0, _FIELDS))
    with suppress(LindaError):  # formals make no tuple
        fields = parse_tuple(text, _PARAMS)
        assert same(parse_tuple(show_tuple(fields)), fields)


def guard(language, text):
    query = make_query("(?x, ?y, ...)", {language: text} if language else text, _PARAMS)
    for each in _ROWS:
        assert query.accepts(each) in (True, False)


def pattern(text):
    parts, _, where = text.partition("\n")
    stored(make_pattern(parts, where or None, _PARAMS), _EVENTS)


def absence(text):
    parts, _, where = text.partition("\n")
    _subscribed([event.row for event in _EVENTS], pattern=[parts, _PARAMS, where or None])


def aggregate(text):
    function, _, where = text.partition("\n")
    _subscribed(_ROWS, query=["(?x, ?y, ...)", _PARAMS, where or None], aggregate={"a": function})


def _subscribed(rows, **terms):
    """Terms may be refused. Once they are accepted, no event is, and neither time nor a restart finds a fault."""
    bench = Bench()
    listener = Listener(bench, **terms, within=5, durable="d")
    try:
        publish(listener.caller, *[each[1] for each in rows])
        bench.restart()
        publish(listener.caller, *[each[1] for each in rows[::3]])
        bench.sleep(20)
        assert listener.status()["pending"] == 0
    except LindaError as error:
        raise AssertionError("the subscription was accepted, and then failed") from error


def cron(text):
    """From just before the clocks of Europe go back, each tick is later than the last.

    The year is not a past one: cronsim never returns where clocks went back at 00:01, as Newfoundland's did until 2011.
    """
    line, _, zone = text.partition("\n")
    now = datetime(2027, 10, 31, 0, 40, 0, 500, UTC).timestamp()
    for _ in range(3):
        assert now < (now := next_tick(line, None, zone or "UTC", now, now))


def error_text(text):
    assert len(line := causes.headline(text)) <= 200 and "\n" not in line
    assert len(causes.cause(text)) <= len(line)


def typed_guard(text):
    """A guard that is called false for ever accepts no row of those types."""
    query = make_query("(?x, ?y, ...)", text, _PARAMS)
    for each in filter(query.accepts, _ROWS):
        types = {name: frozenset({type(field)}) for name, field in zip("xy", each[1], strict=False)}
        assert why_never_true(text, types, ("x", "y")) is None


def covering(text):
    wide, narrow = (make_query("(?x, ?y, ...)", where or None, _PARAMS) for where in text.partition("\n")[::2])
    if Region(wide).covers(Region(narrow)):
        assert all(map(wide.accepts, filter(narrow.accepts, _ROWS)))


def value(codec, data):
    found = codec.unpack(codec.loads(data))
    assert same(codec.unpack(codec.loads(codec.dumps(codec.pack(found)))), found)


def websocket(data):
    whole, cut = framing.Unwrapper(4096), framing.Unwrapper(4096)
    assert whole.feed(data) == [each for at in range(0, len(data), 3) for each in cut.feed(data[at : at + 3])]


def frame(data):
    """Whatever a frame did, the engine goes on, restarts from what it stored, and serves another client."""
    bench = Bench()
    try:
        bench.engine.receive(bench.caller().connection, data, bench.now)
        bench.sleep(20)
        bench.restart()
        bench.caller().ask("spaces")
    except LindaError as error:
        raise AssertionError("the engine raised what it should have sent") from error


def shell(text):
    assert "".join(piece for _, piece in coloured(text)) == text
    for passage in passages(text.splitlines(keepends=True)):
        parse(passage)


def _in_file(name, read, data):
    with TemporaryDirectory() as folder, redirect_stderr(StringIO()):
        (path := Path(folder, name)).write_bytes(data)
        read(path)


def imported(path):
    space = SimpleNamespace(_limits=DEFAULT_LIMITS, advertised=list, out_many=len)
    import_file(path, space, {}, Output())


def analysed(path):
    report = analyze([path])
    for write in (formats.as_json, formats.as_text, formats.as_mermaid):
        write(report)


_ROW_RECORDS = {("s", "row", seq): (seq, ("a", seq), 1.0, "w", None) for seq in range(1, 7)}
_COMMITS = [_ROW_RECORDS, {("s", "row", 1): None, ("s", "key", "k"): [1, None]}]
_JSON = [json.dumps(json.pack(each)).encode() for each in corpus.VALUES]
_MESSAGES = [framing.wrap(b"a" * 200, b"mask") + framing.wrap(b"", opcode=framing.PING), b"\x02\x01a\x80\x01b"]

TARGETS = {
    "frames": Target(frame, corpus.FRAMES, mutated_cbor),
    "jobs": Target(frame, corpus.JOB_FRAMES, mutated_cbor),
    "notation": _of_text(notation, corpus.TEMPLATES),
    "guards": _of_text(partial(guard, None), corpus.GUARDS),
    "selectors": _of_text(partial(guard, "selector"), corpus.SELECTORS),
    "siena": _of_text(partial(guard, "siena"), corpus.FILTERS),
    "patterns": _of_text(pattern, corpus.PATTERNS),
    "absences": _of_text(absence, corpus.ABSENCES),
    "aggregates": _of_text(aggregate, corpus.AGGREGATES),
    "typecheck": _of_text(typed_guard, corpus.TYPED_GUARDS + corpus.GUARDS),
    "covering": _of_text(covering, corpus.COVERINGS),
    "cron": _of_text(cron, corpus.CRON_LINES),
    "causes": _of_text(error_text, corpus.ERRORS)._replace(refusals=()),
    "postgres": _of_text(partial(Address, timeout=1), corpus.ADDRESSES),
    "records": Target(records.rebuild, records.RECORDS, mutated_cbor),
    "classes": _of_text(parse_class, corpus.CLASSES),
    "cbor": Target(partial(value, cbor), [cbor.dumps(cbor.pack(each)) for each in corpus.VALUES], mutated_cbor),
    "json": Target(partial(value, json), _JSON),
    "shell": _of_text(shell, corpus.STATEMENT_TEXTS),
    "csv": Target(partial(_in_file, "a.csv", imported), [sheet.encode() for sheet in corpus.SHEETS]),
    "jsonl": Target(partial(_in_file, "a.jsonl", imported), [b'["a", 1]\r\n[%s]\n' % each for each in _JSON]),
    "analyser": Target(partial(_in_file, "a.py", analysed), corpus.SCRIPTS, refusals=()),
    "log": Target(
        lambda data: decode_commit(data, crc32(data)),
        [encode_commit(Changes.of(records))[0] for records in _COMMITS],
        mutated_cbor,
        (Damaged,),
    ),
    "websocket": Target(websocket, _MESSAGES, refusals=(framing.Malformed, framing.TooLarge)),
}

with suppress(ModuleNotFoundError):  # the extra `test` lacks these libraries; `make fuzz` installs them
    from tests.fuzz import streams

    TARGETS["arrow"] = Target(streams.read_stream, streams.STREAMS, mutated_in_place)
