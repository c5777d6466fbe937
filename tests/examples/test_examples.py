import sys

import pytest

from linda_client import connect
from tests.rig.programs import ROOT, Process


def run(example, *arguments, env=None, status=0):
    with Process(sys.executable, ROOT / "examples" / example, *arguments, env=env) as process:
        return process.output(status), process.stderr


@pytest.fixture(params=["embedded", "LINDA_URL"])
def env(request):
    return {"LINDA_URL": request.getfixturevalue("server").url} if request.param == "LINDA_URL" else {}


def test_the_server_answers_every_client_in_the_order_of_the_requests(env):
    lines, stderr = run("client_server.py", "--clients", 3, "--requests", 2, env=env)
    served = [line.rpartition(" is ") for line in lines[:6]]
    assert [head for head, _, _ in served] == [f"server: request {index}" for index in range(1, 7)]
    assert sorted(int(request) for _, _, request in served) == [1, 2, 3, 4, 5, 6]
    assert lines[6:] == ["client 1: {1: 1, 2: 4}", "client 2: {3: 9, 4: 16}", "client 3: {5: 25, 6: 36}"]
    assert stderr == ""


@pytest.mark.timeout(300)
def test_the_sieve_has_forty_primes_alive_at_once():
    primes = [n for n in range(2, 174) if all(n % divisor for divisor in range(2, n))]
    assert run("sieve.py") == (["live tuples: 40", " ".join(map(str, primes))], "")


def test_primes_are_counted_across_blocks(env):
    assert run("primes.py", 50_000, env=env) == (["primes below 50,000: 5,133, the largest 49,999"], "")


@pytest.mark.parametrize("command", [("client_server.py", "--clients", 1), ("primes.py", 100)], ids=lambda c: c[0])
def test_an_example_leaves_no_space_behind(serve, command):
    server = serve()
    run(*command, env={"LINDA_URL": server.url})
    with connect(server.url) as client:
        assert client.spaces() == []


@pytest.mark.parametrize("example", ["client_server.py", "primes.py"])
def test_an_example_goes_to_the_server_in_the_environment(serve, example):
    server = serve()
    server.stop()
    _, stderr = run(example, env={"LINDA_URL": server.url}, status=1)
    assert f"no Linda server answers at {server.url}" in stderr
