"""Logging an event, and writing it to a space."""

import io
import logging
from logging.handlers import MemoryHandler

import pytest

from linda.analysis.sharing.live import Receiver
from linda.analysis.sharing.observed import observe
from linda_client import connect, expr
from tests.analysis.sharing.bench import Case
from tests.rig.analysis import report_of


def redact(record):
    record.args[0].clear()
    return True


class Redacting(logging.Formatter):
    def format(self, record):
        return str(redact(record))


@pytest.mark.parametrize(
    "meddle",
    [
        lambda log: log.addFilter(redact),
        lambda log: log.parent.handlers[0].addFilter(redact),
        lambda log: log.parent.handlers[0].setFormatter(Redacting()),
        lambda log: setattr(log.parent.handlers[0], "emit", redact),
        lambda log: setattr(log, "callHandlers", redact),
        lambda log: log.addHandler(MemoryHandler(10)),
    ],
)
def test_a_logger_is_harmless_while_it_only_prints(meddle):
    case, printed = Case('log.warning("got %s", rows)'), io.StringIO()
    log = case.module["log"] = case.sink.log = logging.Logger("child")
    log.parent = logging.Logger("parent")
    log.parent.addHandler(logging.StreamHandler(printed))
    receiver, shape = Receiver(lambda: case.sink.handle, ()), observe(case.event)
    assert receiver.may_share(shape)
    assert not case.misbehaves()
    assert printed.getvalue() == "got [[3, 1], [2]]\n"
    meddle(log)
    assert not receiver.may_share(shape)
    assert case.misbehaves()


@pytest.mark.parametrize(
    ("body", "harmless"),
    [
        ('space.out("e", rows, book, q, a)', True),
        ('self.space.out_many(("e", row) for row in rows)', True),
        ('self.client.space(self.space.name).publish("e", *rows)', True),
        ('space.eval("e", len(rows), expr("1"))', True),
        ('self.space.out_many(("e", row.pop()) for row in rows)', False),
        ('self.space = fake\nself.space.out("e", rows)', False),
        ('space = fake\nspace.out("e", rows)', False),
        ('fake.space("a").out("e", rows)', False),
    ],
)
def test_a_space_only_encodes(server, name, body, harmless):
    class Fake:
        def space(self, name):
            return self

        def out(self, *fields):
            case.module["kept"].append(fields)

    case = Case(body)
    with connect(server.url) as client:
        case.module.update(space=client.space(name), fake=Fake(), expr=expr)
        case.sink.client, case.sink.space = client, client.space(name)
        assert case.shares() == harmless != case.misbehaves()


@pytest.mark.parametrize(
    ("line", "sharing"),
    [
        ('log.info("%s", rows)', "shared"),
        ('logging.info("%s", rows)', "shared"),
        ('ts.out("done", rows)', "shared"),
        ('client.space("a").publish("done", rows)', "shared"),
        ('ts.eval("done", call(abs, len(rows)))', "shared"),
        ('other.eval("done", rows)', "copied"),
        ('import builtins as b; b.eval("rows.pop()")', "copied"),
        ('log.info("got", extra={"rows": rows})', "copied"),
        ('other.out("done", rows)', "copied"),
        ('other.info("%s", rows)', "copied"),
    ],
)
def test_the_report_agrees(tmp_path, line, sharing):
    script = (
        f'import logging, other\nlog = logging.getLogger("w")\ndef f():\n    _, rows = ts.in_("job", list)\n    {line}'
    )
    assert [each.sharing for each in report_of(tmp_path, script).templates if each.op == "in_"] == [sharing]
