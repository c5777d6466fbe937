"""A pool's hold on one evaluator, which is a process or, for tests, a thread.

A process is started afresh, and not by `multiprocessing`, so the user's main module is never imported again and needs
no guard. Each is a client of its own. It reads its orders from its standard input, and ends when that is closed, which
happens even if its parent is killed.
"""

import json
import os
import subprocess
import sys
import threading
import weakref
from contextlib import suppress

from linda_client._io.forks import on_fork
from linda_client._workers.evaluator.serving import Evaluator
from linda_client._workers.orders import MARK, QUIT, Orders
from linda_client._workers.status import Status

# Until the process has left its parent's group, Ctrl-C reaches it too. The orders leave standard input, where a job or
# a program that it starts could read them.
_BOOT = """
import json, os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
parent = open(os.dup(0), encoding="utf-8")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
sys.path[:], *arguments = json.loads(parent.readline() or sys.exit())
from linda_client._workers.evaluator.process import main
main(*arguments, parent)
"""

_processes: "weakref.WeakSet[ProcessChild]" = weakref.WeakSet()


class Child:
    """An evaluator, as its pool sees it."""

    status: Status
    pid: int
    finishing = False  # it has been told to end after its present jobs
    leaving_since: float | None = None

    def __init__(self, orders: Orders) -> None:
        self.orders = orders._replace(client=os.urandom(16).hex())

    def tell(self, order: str) -> None:
        """Give it an order."""
        raise NotImplementedError

    def poll(self) -> int | None:
        """Its exit status, once it has ended."""
        raise NotImplementedError

    def kill(self) -> None:
        """End it at once, as far as that can be done."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of it, once it has ended."""


class ProcessChild(Child):
    """An evaluator in a process of its own."""

    def __init__(self, orders: Orders, environment: dict[str, str]) -> None:
        super().__init__(orders)
        self.status = status = Status.shared(orders.concurrency)
        self.mark = os.urandom(8).hex()
        self.strays: list[int] = []
        """Processes of its that have been killed. They are this one's to reap, if it is process 1."""
        orders_end, self._orders_pipe = os.pipe()
        lifeline, held = os.pipe()
        self._pipes = [self._orders_pipe, held]
        _processes.add(self)
        command, environment = [sys.executable, "-P", "-c", _BOOT], {**os.environ, **environment, MARK: self.mark}
        try:
            if sys.platform == "win32":
                flags = subprocess.CREATE_NEW_PROCESS_GROUP  # which Ctrl-C does not reach
                self._process = subprocess.Popen(command, stdin=orders_end, env=environment, creationflags=flags)
            else:
                shared = int(status.source), lifeline
                self._process = subprocess.Popen(command, stdin=orders_end, env=environment, pass_fds=shared)
        except BaseException:
            self.close()
            raise
        finally:
            for descriptor in (orders_end, lifeline, status.source):
                if isinstance(descriptor, int):
                    os.close(descriptor)
        self.pid = self._process.pid
        path = [os.path.abspath(entry) for entry in sys.path]  # the same modules, even after a change of folder
        self.tell(json.dumps([path, self.orders, status.source, lifeline]))

    def tell(self, order: str) -> None:
        data = f"{order}\n".encode()
        with suppress(OSError):  # it has ended already
            while data and self._pipes:
                data = data[os.write(self._orders_pipe, data) :]

    def poll(self) -> int | None:
        return self._process.poll()

    def kill(self) -> None:
        if self.status.running():
            self.end_programs()
        self._process.kill()
        self._process.wait()

    def end_programs(self) -> None:
        """Kill the programs that its jobs have started."""
        from linda_client._workers.programs import end_programs

        since = min((line.started for line in self.status.running()), default=None)
        if pid := self.status.pids[0]:
            self.strays += end_programs(pid, self.mark, since, (self.pid, *self.status.pids))

    def close(self) -> None:
        while self._pipes:
            os.close(self._pipes.pop())


class ThreadChild(Child):
    """An evaluator in a thread of this process. Nothing can stop its job."""

    def __init__(self, orders: Orders) -> None:
        super().__init__(orders)
        self.status, self.pid = Status(orders.concurrency), os.getpid()
        self._evaluator = Evaluator(self.orders, self.status, own_process=False)
        self._thread = threading.Thread(target=self._serve, name="linda-evaluator", daemon=True)
        self._thread.start()

    def tell(self, order: str) -> None:
        if order == QUIT:
            self.kill()
        else:
            self._evaluator.obey(order)

    def poll(self) -> int | None:
        given_up = self._evaluator.abandoned and self._evaluator.connection.closed
        return None if self._thread.is_alive() and not given_up else 0

    def kill(self) -> None:
        self._evaluator.abandon()
        self._evaluator.hang_up()

    def _serve(self) -> None:
        if self._evaluator.prepare():
            self._evaluator.serve()


def _close_pipes_in_fork() -> None:
    """A fork that kept them open would hide the death of the pool from its evaluators."""
    for child in list(_processes):
        child.close()


on_fork(_close_pipes_in_fork)
