"""A plain HTTP client that shares no code with Linda, as a user's would not."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPMessage
from typing import NamedTuple

import cbor2

from tests.rig.waiting import PATIENCE

JSON, CBOR = "application/json", "application/cbor"


class Response(NamedTuple):
    status: int
    headers: HTTPMessage
    data: bytes

    @property
    def media(self):
        return self.headers.get_content_type()

    @property
    def body(self):
        return cbor2.loads(self.data) if self.media.endswith("cbor") else json.loads(self.data)

    @property
    def problem(self):
        """The status and the code of an error, which must have the shape of RFC 9457."""
        assert self.status >= 400, self.data
        assert "problem" in self.media, self.data
        assert self.body["status"] == self.status
        assert self.body["title"] and self.body["detail"]
        return self.status, self.body["code"]


def request(server, method, path, data=None, headers=None):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)) as connection:
        connection.request(method, path, data, headers or {})
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())


class Routes:
    """`POST /v1/spaces/{space}/{operation}` for one space."""

    def __init__(self, server, space, media=JSON):
        self.server, self.space, self.media = server, space, media

    def post(self, operation, headers=None, **body):
        data = cbor2.dumps(body) if self.media == CBOR else json.dumps(body).encode()
        return self.send(operation, data, headers)

    def send(self, operation, data, headers=None):
        path = f"/v1/spaces/{self.space}/{operation}"
        return request(self.server, "POST", path, data, {"Content-Type": self.media, **(headers or {})})

    def out(self, *fields, **options):
        response = self.post("out", tuple=fields, **options)
        assert 200 <= response.status < 300, response.data

    def count(self, template="(...)"):
        return self.post("count", template=template).body["count"]
