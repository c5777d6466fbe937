"""A TCP proxy on loopback that misbehaves on request, as the proxies in front of real servers do."""

import socket
import threading
from contextlib import suppress

_PAGE = b"<html><body><h1>504 Gateway Time-out</h1></body></html>"
_GATEWAY_TIMEOUT = b"HTTP/1.1 504 Gateway Time-out\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n%b" % (
    len(_PAGE),
    _PAGE,
)


class Proxy:
    """It forwards to a test's server until told otherwise, and again after `mend`."""

    def __init__(self, server):
        self._server = server
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.connections = 0
        """How many it has accepted."""
        self.swallowed = b""
        """The replies that it has dropped."""
        self._lines = []
        self._fault = None
        self._closed = False
        self._lock = threading.Lock()

    def __enter__(self):
        self._acceptor = _spawn(self._accept)
        return self

    def __exit__(self, *_):
        self._closed = True
        socket.create_connection(("127.0.0.1", self.port)).close()  # the portable way to end an `accept`
        self._acceptor.join()
        self._listener.close()
        self.cut()

    @property
    def open_connections(self):
        with self._lock:
            return sum(line.is_open for line in self._lines)

    def cut(self):
        """Close the connections that there are now."""
        with self._lock:
            lines, self._lines = self._lines, []
        for line in lines:
            line.close()

    def drop_replies(self):
        """Requests arrive, and nothing comes back. New connections are closed at once."""
        self._begin("deaf")

    def go_silent(self):
        """Nothing passes either way, and nothing is closed. Connections of this time stay so even after `mend`."""
        self._begin("silent")

    def time_out(self):
        """Give up on the server, and answer requests old and new with a page of HTML."""
        for line in self._begin("504"):
            line.answer_for_server()

    def lead_to(self, server):
        """Forward new connections to another server, as a name does that has moved."""
        self._server = server

    def mend(self):
        with self._lock:
            self._fault = None

    def _begin(self, fault):
        with self._lock:
            self._fault = fault
            for line in self._lines:
                line.fault = fault
            return list(self._lines)

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            with self._lock:
                line = _Line(self, client, self._fault)
                self._lines.append(line)
                self.connections += 1
            if self._closed:
                return
            _spawn(line.carry, self._server.port)


class _Line:
    def __init__(self, proxy, client, fault):
        self.fault = self._first_fault = fault  # a fault that begins once a line is counted meets an open line
        self._proxy, self._client, self._server = proxy, client, socket.socket()
        for end in (self._client, self._server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @property
    def is_open(self):
        return self._client.fileno() >= 0

    def carry(self, port):
        with suppress(OSError):
            if self._first_fault is None:
                self._server.connect(("127.0.0.1", port))
                _spawn(self._carry_replies)
            elif self._first_fault == "deaf":
                raise ConnectionRefusedError
            while data := self._client.recv(65536):
                if self.fault == "504":
                    self.answer_for_server()
                elif self.fault != "silent":
                    self._server.sendall(data)
        self._pass_on_closing()

    def answer_for_server(self):
        with suppress(OSError):
            self._client.sendall(_GATEWAY_TIMEOUT)
            self._client.shutdown(socket.SHUT_WR)

    def close(self):
        for end in (self._client, self._server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _carry_replies(self):
        with suppress(OSError):
            while data := self._server.recv(65536):
                if self.fault is None:
                    self._client.sendall(data)
                else:
                    self._proxy.swallowed += data
        self._pass_on_closing()

    def _pass_on_closing(self):
        if self.fault != "silent":
            self.close()


def _spawn(function, *args):
    thread = threading.Thread(target=function, args=args, name="proxy", daemon=True)
    thread.start()
    return thread
