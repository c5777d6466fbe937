"""A fault in an analysis costs precision, and never stops the user's program. The faults here are injected."""

import pytest

from linda.analysis.guards.split import SinkInliner
from linda.analysis.receivers import Receivers
from linda.analysis.report import analyze
from linda.analysis.sharing import live, observed
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.scopes import Outline
from linda_client import Sink, connect, on
from tests.rig.analysis import PRELUDE, report_of
from tests.rig.waiting import PATIENCE, until


@pytest.fixture
def client(server):
    with connect(server.url) as client:
        yield client


def fail(*_):
    raise TypeError("injected")


def logged(caplog):
    return [(record.levelname, str(record.exc_info[1])) for record in caplog.records if "analysis" in record.message]


@pytest.mark.parametrize(
    "expression",
    ["lambda s: [x for x in s if x > n] if (n := len(s)) else 0", "lambda: (n := 1)", "{(n := k): 1 for k in 'a'}"],
)
def test_an_assignment_in_a_lambda_or_a_comprehension_is_read(tmp_path, expression):
    assert report_of(tmp_path, f"n = 0; key = {expression}").errors == []


@pytest.mark.parametrize(
    ("owner", "method", "script_of"),
    [
        (Outline, "__init__", lambda script: script),
        (Flow, "_perform", lambda _, step: step.scope.script),
        (Receivers, "sharing", lambda use: use.step.scope.script),
    ],
)
def test_analyze_reports_the_files_that_it_fails_on(tmp_path, monkeypatch, owner, method, script_of):
    sound = getattr(owner, method)
    monkeypatch.setattr(
        owner, method, lambda self, *args: (fail if "bad" in script_of(*args).path.name else sound)(self, *args)
    )
    for name in ("a", "bad1", "c", "d_bad"):
        (tmp_path / f"{name}.py").write_text(f"{PRELUDE}ts.out('{name}')")
    report = analyze([tmp_path])
    assert [each.file for each in report.errors] == [str(tmp_path / "bad1.py"), str(tmp_path / "d_bad.py")]
    assert all(each.message.endswith("TypeError: injected") for each in report.errors)
    assert (report.files, [each.kind for each in report.templates]) == (4, ["jobs/a", "jobs/c"])


def test_analyze_names_an_imported_file_that_it_fails_on_and_exits_with_2(tmp_path, script):
    (tmp_path / "main.py").write_text(f"{PRELUDE}import util")
    (tmp_path / "util.py").write_text("assert True")
    source = """
        import ast, sys
        from linda.analysis.valueflow.flow import Flow
        from linda.cli.main import main
        sound = Flow._perform
        Flow._perform = lambda self, node, step: 1 / 0 if isinstance(node, ast.Assert) else sound(self, node, step)
        main()
    """
    process = script(source, "analyze", tmp_path / "main.py")
    assert process.wait() == 2
    until(lambda: "util.py:1: cannot be analysed" in process.stderr)


def test_attach_ties_all_the_spaces_together(client, name, monkeypatch, caplog):
    class Listener(Sink):
        @on(f"{name}-a", pull=True)
        def ping(self, n: int):
            return n

        @on(f"{name}-b")
        def pong(self, n: int): ...

    monkeypatch.setattr(Flow, "settle", fail)
    client.attach(sink := Listener())
    client.space(f"{name}-a").publish("ping", 1)
    assert sink.next("ping", PATIENCE) == 1
    assert [f"{name}-a", f"{name}-b"] in client.groups()
    assert logged(caplog) == [("WARNING", "injected")]


def test_attach_runs_the_whole_guard_in_the_client(client, name, monkeypatch, caplog):
    class Listener(Sink):
        least = 2

        @on(name, when=lambda self, n: self.least <= n < 9, pull=True)
        def ping(self, n: int):
            return n

    monkeypatch.setattr(SinkInliner, "inlined", fail)
    client.attach(sink := Listener())
    client.space(name).publish_many(("ping", n) for n in (1, 9, 2, 3, 4))
    assert sink.next("ping", PATIENCE) == 2
    sink.least = 4
    assert sink.next("ping", PATIENCE) == 4
    assert logged(caplog) == [("WARNING", "injected")]


@pytest.mark.parametrize(("module", "function"), [(live, "of_handler"), (observed, "observe")])
def test_callbacks_get_copies(client, name, monkeypatch, caplog, module, function):
    monkeypatch.setattr(module, function, fail)
    ts, heard = client.space(name), []
    for _ in range(2):
        ts.subscribe("rows", list, callback=lambda event: heard.append(event[1]))
    ts.publish_many([("rows", [1]), ("rows", [2])])
    until(lambda: len(heard) == 4)
    assert sorted(heard) == [[1], [1], [2], [2]]
    assert len(set(map(id, heard))) == 4
    assert logged(caplog) == [("WARNING", "injected")] * 2
