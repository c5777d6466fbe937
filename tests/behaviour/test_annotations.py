"""From Python 3.14 on, an annotation without quotes may name what only a type checker imports."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import pytest

from linda_client import InvalidTemplate, Sink, call, connect, formal, on
from tests.rig.waiting import PATIENCE

if TYPE_CHECKING:
    from fractions import Fraction

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="older Pythons evaluate annotations at once")


@pytest.fixture
def client(server):
    with connect(server.url) as client:
        yield client


@pytest.mark.parametrize("kind", ["dataclass", "NamedTuple"])
def test_such_a_record_comes_back_with_the_records_inside_it(client, name, kind):
    class Point(NamedTuple):
        x: int

    @dataclass
    class Line:
        start: Point
        slope: Fraction | None

    class Ray(NamedTuple):
        start: Point
        slope: Fraction | None

    cls = Line if kind == "dataclass" else Ray
    client.space(name).out("shape", cls(Point(1), None))
    _, shape = client.space(name).in_("shape", cls)
    assert (type(shape), type(shape.start), shape.start.x) == (cls, Point, 1)


def test_a_handler_may_have_one_where_it_is_no_fields_type(client, name):
    class Listener(Sink):
        @on(name, pull=True)
        def tick(self, n: int) -> Fraction:
            return n

        @on(name, pattern="left(?n), right(?n)", pull=True)
        def both(self, n: Fraction):
            return n

    client.attach(listener := Listener())
    client.space(name).out_many([("tick", 1), ("left", 2), ("right", 2)])
    assert [listener.next(handler, PATIENCE) for handler in ("tick", "both")] == [1, 2]


def test_as_a_fields_type_it_is_refused_by_name(client, name):
    class Listener(Sink):
        @on(name)
        def tick(self, n: Fraction):
            pass

    with pytest.raises(InvalidTemplate, match=r"the type of n must be known.*Fraction"):
        client.attach(Listener())


def test_a_guard_and_a_pickled_job_may_have_one(client, name):
    def is_large(n: Fraction) -> Fraction:
        return n > 1

    @dataclass
    class Job:
        n: Fraction

    def double(job: Job) -> Fraction:
        return 2 * job.n

    ts = client.space(name)
    with ts.evaluators(1):
        ts.eval("n", call(double, Job(2))).result(PATIENCE)
    assert ts.inp("n", formal("n"), where=is_large) == ("n", 4)
