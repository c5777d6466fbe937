"""Real `linda serve` processes on loopback."""

import re
import signal

from tests.rig.programs import Process, require


class Server:
    """A server that is ready inside a `with`. After `kill` or `stop`, `start` brings it back on the same port."""

    _verb = "serve"

    def __init__(self, *options, store="memory", env=None, command=None):
        self._command = command or [require("linda")]
        self._options = ("--store", store, *options)
        self._env = env
        self.process = None
        self.port = 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.close()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def stderr(self):
        return self.process.stderr

    def start(self):
        if self.process is not None:
            self.process.close()
        self.process = Process(*self._command, self._verb, "--port", self.port, *self._options, env=self._env)
        try:
            greeting = self.process.line()
            listening = re.fullmatch(r"listening on https?://127\.0\.0\.1:(\d+)", greeting)
            assert listening, f"the server's first line is {greeting!r}"
        except BaseException:
            self.process.close()
            raise
        self.port = int(listening[1])

    def kill(self):
        self.process.kill()

    def stop(self, number=signal.SIGTERM):
        """Ask the server to stop, and give its exit status."""
        self.process.signal(number)
        return self.process.wait()


class Relay(Server):
    """A `linda relay` of the server at a URL."""

    _verb = "relay"

    def __init__(self, upstream, *options, env=None):
        super().__init__(env=env)
        self._options = ("--upstream", upstream, *options)
