import json
import socket
import subprocess
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest

from linda_client import Record
from tests.rig.http import CBOR, Routes, request
from tests.rig.programs import require
from tests.rig.samples import MATCHING, NOT_MATCHING, TEMPLATE
from tests.rig.waiting import PATIENCE, blocked, until


def test_healthz(server):
    assert request(server, "GET", "/healthz").status == 200


def test_the_matching_table(either):
    for fields in NOT_MATCHING:
        either.out(*fields)
    assert either.post("rdp", template=TEMPLATE).status == 204
    for fields, bindings in MATCHING:
        either.out(*fields)
        response = either.post("inp", template=TEMPLATE)
        assert (response.status, response.media) == (200, either.media)
        assert (response.body["tuple"], response.body["bindings"]) == (list(fields), bindings)
    assert either.count() == len(NOT_MATCHING)


def test_the_matching_table_from_curl(server, name):
    def curl(operation, **body):
        command = [require("curl"), "-sS", "--fail", "--noproxy", "*"]
        url = f"{server.url}/v1/spaces/{name}/{operation}"
        return subprocess.check_output([*command, "-d", json.dumps(body), url])

    for fields in NOT_MATCHING + [fields for fields, _ in MATCHING]:
        curl("out", tuple=fields)
    for _, bindings in MATCHING:
        assert json.loads(curl("inp", template=TEMPLATE))["bindings"] == bindings
    assert curl("inp", template=TEMPLATE) == b""


@pytest.mark.parametrize(("operation", "left"), [("rd", 2), ("rdp", 2), ("in", 1), ("inp", 1)])
def test_each_operation_gives_the_oldest_match(either, operation, left):
    either.out("n", 1)
    either.out("n", 2)
    assert either.post(operation, template='("n", ?)').body["tuple"] == ["n", 1]
    assert either.post("count", template='("n", ?)').body == {"count": left}


def test_no_match_is_204_with_no_body(either):
    for operation, options in [("rdp", {}), ("inp", {}), ("rd", {"timeout": 0}), ("in", {"timeout": 0.01})]:
        response = either.post(operation, template="(?)", **options)
        assert (response.status, response.data) == (204, b"")


def test_params_serve_the_template_and_the_guard(either):
    for org, price in [("HP", 5), ("IBM", 11), ("IBM", 9.5)]:
        either.out("quote", org, price)
    query = {"template": "quote(org, ?price)", "where": "price < limit", "params": {"org": "IBM", "limit": 10}}
    assert either.post("count", **query).body == {"count": 1}
    assert either.post("in", **query).body["bindings"] == {"price": 9.5}


def test_a_request_waits_for_a_match(either, ts):
    waits = [blocked(ts, either.post, operation, template='("a", ?n)') for operation in ("in", "rd")]
    ts.out("a", 1)
    assert [wait.result(PATIENCE).body["bindings"] for wait in waits] == [{"n": 1}] * 2
    assert ts.count(..., state="any") == 0


def test_a_caller_that_hangs_up_takes_nothing(server, name, ts):
    body = b'{"template": "(?)"}'
    head = f"POST /v1/spaces/{name}/in HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as caller:
        caller.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        until(lambda: ts.stats()["waiters"])
    until(lambda: not ts.stats()["waiters"])
    ts.out("a")
    assert ts.inp("a") == ("a",)


def test_eval_adds_a_tuple(either, ts):
    assert 200 <= either.post("eval", tuple=["plain", 1]).status < 300
    assert ts.in_(..., timeout=PATIENCE) == ("plain", 1)


def test_numbers_keep_their_types_in_both_directions(either, ts):
    either.out("in", 1, 1.0, True, 2**53 + 1, None)
    assert repr(tuple(ts.inp(...))) == repr(("in", 1, 1.0, True, 2**53 + 1, None))
    ts.out("out", 1, 1.0, True, None)
    assert repr(either.post("inp", template="(...)").body["tuple"]) == repr(["out", 1, 1.0, True, None])


def test_json_spells_every_value_without_loss(routes, ts):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    values = [
        *(2**53 + 1, -(10**30), 1e22, -0.0, float("nan"), float("-inf"), b"\xff", "\u2028🙂", Decimal("1.10")),
        *(UUID(int=1), date(2000, 1, 1), datetime(2000, 1, 1), datetime(2000, 1, 1, tzinfo=UTC), timedelta(-1, 0, 1)),
        *((1, [2]), {1}, frozenset({1}), {(1, 2): "a"}, {"$tuple": [1]}, Record("Point", {"x": 1}), np.eye(2)),
    ]
    ts.out(*values)
    spelled = json.loads(routes.post("inp", template="(...)").data, parse_constant=refuse)["tuple"]
    routes.out(*spelled)
    assert repr(list(ts.inp(...))) == repr(values)


def test_cbor_uses_the_tags_that_other_libraries_know(server, name, ts):
    values = [b"a", 10**30, Decimal("1.10"), UUID(int=1), datetime(2000, 1, 1, tzinfo=UTC), date(2000, 1, 1), {1}]
    routes = Routes(server, name, CBOR)
    routes.out(*values)
    assert repr(list(ts.rdp(...))) == repr(values)
    assert routes.post("inp", template="(...)").body["tuple"] == values


def test_a_media_type_may_name_its_charset(routes):
    routes.post("out", {"Content-Type": "application/json; charset=utf-8"}, tuple=["a"])
    assert routes.count() == 1


def test_an_idempotency_key_makes_a_retry_safe(either, name):
    for key in ("first", "first", "second"):
        either.post("out", {"Idempotency-Key": f"{name}-{key}"}, tuple=[key])
    assert either.count() == 2
    takes = [either.post("inp", {"Idempotency-Key": f"{name}-take"}, template="(?)") for _ in range(2)]
    assert [take.body["tuple"] for take in takes] == [["first"]] * 2
    assert either.count() == 1


def test_every_operation_and_error_is_answered_in_kind(either):
    answers = [either.post(operation, tuple=["a"]) for operation in ("out", "publish", "eval")]
    answers += [either.post(operation, template="(?)") for operation in ("count", "rd", "rdp", "in", "inp")]
    assert {(answer.status, answer.media) for answer in answers} == {(200, either.media)}
    assert either.post("inp", template="(").media.endswith(either.media.removeprefix("application/"))


def test_a_spaces_name_may_have_200_characters_of_every_allowed_kind(server, name):
    longest = Routes(server, f"_AZaz09.{name}".ljust(200, "-"))
    longest.out("a")
    assert longest.count() == 1
