"""What a tuple, a client, a large array and starting up cost.

Memory is the growth of a new server's resident set, over the number of things that it was given. It is measured once.

The array goes to the server and back, by `out` and `in_`. The bare socket sends the same bytes to a process that reads
them all and then returns them, each side into a buffer that it keeps. Both count the bytes in both directions.

Start-up is the wall time of a whole process, the interpreter's included. The shell connects and writes a tuple.
"""

import socket
import subprocess
import sys
from functools import cache, partial

from benchmarks.growth import MANY, fill, scaled
from benchmarks.harness.benchmark import Benchmark, Contestant, Trial, expect
from benchmarks.harness.processes import LOOPBACK, PATIENCE, READY, launch_partner, require_packages, resident_bytes
from benchmarks.harness.servers import launch_linda, start_linda
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch, seconds_each
from benchmarks.items import ANY_PAGE, item, page
from linda_client import aio, connect

DOCUMENTS = 50_000
CLIENTS = 2_000
CLIENTS_IF_QUICK = 40
ARRAY_BYTES = 10_000_000
SHELL = "from linda_shell.command import main; main()"


def bytes_a_tuple(stage: Stage) -> Trial:
    size, server = scaled(stage, MANY), launch_linda(stage)
    space = stage.enter_context(connect(server.url)).space()
    before = resident_bytes(server.process)
    fill(space, size)
    expect("the tuple read by its key", space.rd("item", size - 1, float, str), item(size - 1))
    expect("the index", space.explain("item", 0, float, str)["index"], "hash on fields 0, 1")
    grown = resident_bytes(server.process) - before
    return lambda: grown / size


def bytes_a_document(stage: Stage) -> Trial:
    size, server = scaled(stage, DOCUMENTS), launch_linda(stage)
    space = stage.enter_context(connect(server.url)).space()
    before = resident_bytes(server.process)
    for first in range(0, size, 100):
        space.out_many(page(number, links=9) for number in range(first, first + 100))
    expect("the number of documents", space.count(*ANY_PAGE), size)
    grown = resident_bytes(server.process) - before
    return lambda: grown / size


def kib_a_client(stage: Stage) -> Trial:
    """Each writes a tuple, and once all are connected each takes its neighbour's."""
    size, server = CLIENTS_IF_QUICK if stage.effort.quick else CLIENTS, launch_linda(stage)
    _allow_sockets(2 * size)
    before = resident_bytes(server.process)
    spaces = [stage.enter_async(aio.connect(server.url)).space() for _ in range(size)]

    async def exchange() -> list[object]:
        for number, space in enumerate(spaces):
            await space.out(*item(number))
        return [await space.inp("item", number, float, str) for number, space in enumerate(spaces[1:] + spaces[:1])]

    expect("the tuples taken", stage.run(exchange()), list(map(item, range(size))))
    grown = resident_bytes(server.process) - before
    return lambda: grown / size / 1024


def _allow_sockets(count: int) -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard) if hard > 0 else count, hard))


def array_by_linda(stage: Stage) -> Trial:
    require_packages("numpy")
    import numpy

    array = numpy.arange(_array_bytes(stage) // 8, dtype=numpy.float64)
    space = stage.enter_context(connect(start_linda(stage))).space()

    def lap(watch: Stopwatch) -> int:
        with watch:
            space.out("array", array)
            _, back = space.in_("array", numpy.ndarray)
        expect("that the array came back", numpy.array_equal(back, array), True)
        return 2 * array.nbytes

    return lambda: 1e-6 / seconds_each(lap, stage.effort.seconds)


def array_by_socket(stage: Stage) -> Trial:
    size = _array_bytes(stage)
    listener = stage.enter_context(socket.create_server((LOOPBACK, 0)))
    launch_partner(stage, echo, listener.getsockname()[1], size)
    line = stage.enter_context(listener.accept()[0])
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    data, back = bytes(range(250)) * (size // 250), bytearray(size)

    def lap(watch: Stopwatch) -> int:
        with watch:
            line.sendall(data)
            whole = _receive(line, back)
        expect("that the bytes came back", whole and back == data, True)
        return 2 * size

    return lambda: 1e-6 / seconds_each(lap, stage.effort.seconds)


def echo(port: int, size: int) -> None:
    with socket.create_connection((LOOPBACK, port)) as line:
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        print(READY)
        buffer = bytearray(size)
        while _receive(line, buffer):
            line.sendall(buffer)


def _receive(line: socket.socket, buffer: bytearray) -> bool:
    rest = memoryview(buffer)
    while rest and (received := line.recv_into(rest)):
        rest = rest[received:]
    return not rest


def _array_bytes(stage: Stage) -> int:
    return ARRAY_BYTES // 100 if stage.effort.quick else ARRAY_BYTES


def importing(package: str, stage: Stage) -> Trial:
    require_packages(package)
    return _once_if_quick(stage, _starting(stage, "-c", f"import {package}"))


def shell(stage: Stage) -> Trial:
    url = start_linda(stage)
    space = stage.enter_context(connect(url)).space()
    start = _starting(stage, "-c", SHELL, "--url", url, "-c", 'out("started")')

    def trial() -> float:
        milliseconds = start()
        expect("the shell's tuple", space.inp("started"), ("started",))
        return milliseconds

    return _once_if_quick(stage, trial)


def _once_if_quick(stage: Stage, trial: Trial) -> Trial:
    return cache(trial) if stage.effort.quick else trial


def _starting(stage: Stage, *arguments: str) -> Trial:
    folder = stage.new_folder()

    def trial() -> float:
        watch = Stopwatch()
        with watch:
            ran = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, timeout=PATIENCE)
        expect("the exit status and the errors", (ran.returncode, ran.stderr), (0, b""))
        return watch.seconds * 1e3

    return trial


_REDIS = Contestant("import redis", partial(importing, "redis"))

BENCHMARKS = [
    Benchmark(
        "footprint.tuple",
        f"the server's memory for each of {MANY:,} tuples, with one index",
        unit="bytes",
        contestants=[Contestant("Linda", bytes_a_tuple)],
    ),
    Benchmark(
        "footprint.document",
        f"the server's memory for each of {DOCUMENTS:,} nested documents of about 420 bytes",
        unit="bytes",
        contestants=[Contestant("Linda", bytes_a_document)],
    ),
    Benchmark(
        "footprint.client",
        f"the server's memory for each of {CLIENTS:,} connected clients",
        unit="KiB",
        contestants=[Contestant("Linda", kib_a_client)],
    ),
    Benchmark(
        "footprint.array",
        "a 10 MB array, to the server and back",
        unit="MB/s",
        contestants=[Contestant("Linda", array_by_linda), Contestant("a bare socket", array_by_socket)],
    ),
    Benchmark(
        "footprint.import",
        "starting Python and importing the client",
        unit="ms",
        contestants=[Contestant("linda_client", partial(importing, "linda_client")), _REDIS],
    ),
    Benchmark(
        "footprint.shell",
        "linda-shell -c with one statement",
        unit="ms",
        contestants=[Contestant("linda-shell", shell), _REDIS],
    ),
]
