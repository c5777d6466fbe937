"""What users can rely on: names, signatures, error codes, commands, options and routes.

A line of public.txt may be added, or gain an optional argument. None may go, since programs depend on it.
After a deliberate addition, `python -m tests.test_public` prints the new list.
"""

import inspect
import json
from concurrent.futures import Future
from http.client import HTTPConnection
from pathlib import Path

import click

import linda_client
from linda.cli.main import main as linda
from linda_client import Client, aio, call, current_job, result_of
from linda_client._executor.executor import Executor
from linda_client._workers.command import main as worker
from linda_client._workers.current import Job
from linda_client._workers.pool import Evaluators
from linda_shell.command import main as shell
from pytest_linda.client import FixtureClient
from tests.rig.waiting import PATIENCE


def signature(function):
    """Annotations are left out, since their spelling varies with Python's version."""
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(parameters))


def members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith(("linda", "pytest_linda"))]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    protocols = {"__enter__", "__aenter__", "__iter__", "__aiter__"}
    for name in sorted(name for name in names if not name.startswith("_") or name in protocols):
        member = inspect.getattr_static(kind, name, None)
        if inspect.isfunction(member):
            yield name + signature(member)
        else:
            yield f"{name} = {member!r}" if name == "code" else name


def names_in(module):
    for name in sorted(module.__all__):
        thing, path = getattr(module, name), f"{module.__name__}.{name}"
        if module is aio and thing is getattr(linda_client, name):
            yield f"{path} is shared"
        elif inspect.isclass(thing):
            bases = [base.__name__ for base in thing.__mro__[1:] if issubclass(base, (BaseException, tuple))]
            yield f"{path}: {', '.join(bases)}" if bases else path
            yield from (f"{path}.{member}" for member in members(thing))
        else:
            yield path + signature(thing) if inspect.isfunction(thing) else path


def names_of_results():
    """Users cannot import these classes, but they get instances."""
    for path, kind in {"evaluators()": Evaluators, "executor()": Executor, "current_job()": Job}.items():
        yield from (f"{path}.{member}" for member in members(kind))
    yield from (f"pytest fixture linda.{each}" for each in members(FixtureClient) if each not in {*members(Client)})


def words_of(command, path):
    for parameter in command.params:
        yield f"{path} {' '.join(parameter.opts) if isinstance(parameter, click.Option) else parameter.name.upper()}"
    for name, subcommand in sorted(getattr(command, "commands", {}).items()):
        yield from words_of(subcommand, f"{path} {name}")


def routes():
    with linda_client.embedded() as client:
        connection = HTTPConnection(client.url.removeprefix("http://"))
        connection.request("GET", "/v1/openapi.json")
        paths = json.load(connection.getresponse())["paths"]
        connection.close()
    return sorted(f"{method.upper()} {path}" for path, methods in paths.items() for method in methods)


def public():
    commands = {"linda": linda, "linda-shell": shell, "linda-worker": worker}
    words = [line for name, command in commands.items() for line in words_of(command, name)]
    return [*names_in(linda_client), *names_in(aio), *names_of_results(), *words, *routes()]


def test_the_public_surface_is_the_pinned_one():
    assert public() == Path(__file__).with_name("public.txt").read_text(encoding="utf-8").splitlines()


def beyond(kind, thing):
    """The public names that an object has, and a class lacks."""
    return [name for name in dir(thing) if not name.startswith("_") and not hasattr(kind, name)]


def beyond_job():
    return beyond(Job, current_job())


def test_instances_show_no_other_names():
    with linda_client.embedded() as client:
        ts = client.space()
        ts.out("job")
        with ts.evaluators(1, threads=True) as pool, ts.executor(1, threads=True) as executor:
            handle = ts.submit(call(beyond_job))
            assert handle.result(PATIENCE) == []
            assert beyond(Future, executor.submit(int)) == []
            assert beyond(object, executor.share(1)) == beyond(object, result_of(handle)) == []
            things = client, ts, client.transaction(), ts.claim("job"), ts.subscribe("job"), handle, pool, executor
            assert [name for thing in things for name in beyond(type(thing), thing)] == ["name", "match", "id"]


if __name__ == "__main__":
    print(*public(), sep="\n")
