"""A web service that queues uploads for a worker, and reports their progress."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from linda_client import connect, formal

client = connect()
uploads = client.space("uploads")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        uploads.out("status", self.path, 0.0)
        uploads.out("upload", self.path, 4)
        self.answer("queued")

    def do_GET(self):
        status = uploads.rd("status", self.path, formal("progress", float), where="progress >= 1.0")
        self.answer(f"{status.progress:.0%}")

    def answer(self, text):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())


def work():
    job = uploads.in_("upload", formal("path", str), formal("parts", int))
    for part in range(job.parts):
        uploads.out("status", job.path, (part + 1) / job.parts, replace=("status", job.path, float))


def fetch(port, method, path):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(method, path)
    return connection.getresponse().read().decode()


service = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=service.serve_forever, daemon=True).start()
worker = threading.Thread(target=work)
worker.start()
assert fetch(service.server_port, "POST", "/cat.png") == "queued"
assert fetch(service.server_port, "GET", "/cat.png") == "100%"
worker.join()
