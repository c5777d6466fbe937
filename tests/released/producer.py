"""Queues evals, says so, and checks their results. Either version runs it, so it uses only the released API.

Between them the pickles hold everything of Linda's that a job can be given or can refer to. Whatever a pickle names,
by module and name, must be there in the other version too.
"""

import asyncio
import sys
from dataclasses import dataclass
from unittest.mock import patch

import numpy

import linda_client
from linda_client import ANY, Record, Sink, aio, call, connect, expr, formal, local, on, pattern, template

PATIENCE = 60


@dataclass
class Point:
    x: int


def listener_on(space):
    class Listener(Sink):
        least = local(1)

        @on(space, pull=True)
        def tick(self, n: int):
            return n + self.least

        @on(space, pattern="left(?a) as l, right(?a) as r")
        def both(self, a):
            pass

    return Listener()


def jobs(client, data, public):
    """Each job's name, its call, and the result that it must have."""
    data.out_many([("n", 1), ("left", 2), ("right", 2), ("point", Point(3))])
    match, joined = data.rd("n", formal("n", int)), data.rd(pattern("left(?a) as l, right(?b) as r"))
    handle = data.eval("sum", expr("a + 1", a=1))
    things = {path: resolve(path) for path in public}

    yield "by name", call("math:hypot", 3, 4), 5.0
    yield "a lambda", lambda: 7, 7
    yield "a class of the script", call(lambda point: point.x, Point(3)), 3
    yield "a client", lambda: client.space(data.name).count("n", int), 1
    yield "a space", lambda: data.count("n", int), 1
    yield "a method", call(data.count, "n", int), 1
    yield "a handle", lambda: handle.result(PATIENCE)[1], 2
    yield "a match", lambda: (match.n, match.meta.seq), (1, match.meta.seq)
    yield "a pattern's match", lambda: (joined.l.a, joined.b), (2, 2)
    yield "a meta", call(lambda meta: meta.time, match.meta), match.meta.time
    yield "a record", call(lambda record: record.x, data.rd("point", ANY)[1]), 3
    data.out("array", numpy.arange(3))
    with patch.dict(sys.modules, numpy=None):
        array = data.rd("array", ANY)[1]
    yield "an array, read without NumPy", lambda: (type(array).__name__, array.shape), ("Array", (3,))
    yield "a new record", lambda: Record("Point", {"x": 4}).x, 4
    yield "formals", call(lambda *fields: data.rd("n", *fields).n, formal("n", int), ...), 1
    yield "ANY", call(lambda field: field is linda_client.ANY, ANY), True
    yield "a template", call(lambda wanted: data.rd(wanted).n, template("(label, ?n)", label="n")), 1
    yield "a pattern", call(lambda wanted: data.rd(wanted).b, pattern("left(a), right(?b)", a=2)), 2
    for guard in linda_client.selector("n = 1"), linda_client.siena("integer n = 1"):
        yield repr(guard), call(lambda guard: data.count("n", formal("n"), where=guard), guard), 1
    fields = [expr("a * 2", a=2), call("math:sqrt", 9)]
    yield "active fields", lambda: (data.eval(fields[0]).result(PATIENCE)[0], repr(fields[1])), (4, repr(fields[1]))

    errors = [kind("why") for kind in things.values() if isinstance(kind, type) and issubclass(kind, Exception)]
    errors.append(linda_client.Overflow("why", 3))
    yield "errors", lambda: [(repr(each), vars(each)) for each in errors], [(repr(each), vars(each)) for each in errors]

    def listen(sink):
        client.attach(sink)
        data.out("tick", 1)
        return sink.next("tick", PATIENCE)

    yield "a sink", call(listen, listener_on(data.name)), 2

    async def opened():
        async with aio.connect() as client:
            space = client.space(data.name)
            return client, space, space.handle(handle.id)

    later = asyncio.run(opened())

    async def use():
        client, space, handle = later
        async with client:
            return await space.count("n", int), (await handle.result(PATIENCE))[1]

    yield "the asyncio client", lambda: asyncio.run(use()), (1, 2)

    yield "public names", lambda: [path for path, thing in things.items() if thing is not resolve(path)], []


def resolve(path):
    thing = linda_client
    for name in path.split(".")[1:]:
        thing = getattr(thing, name)
    return thing


def main(space, *public):
    with connect() as client:
        ts, data = client.space(space), client.space(f"{space}-data")
        queued = [(name, ts.eval(name, job), result) for name, job, result in jobs(client, data, public)]
        print("queued", flush=True)
        for name, handle, expected in queued:
            try:
                result = handle.result(PATIENCE)[1]
            except linda_client.EvalError as error:
                result = error
            if result != expected:
                print(f"{name}: {result}, not {expected}")


if __name__ == "__main__":
    main(*sys.argv[1:])
