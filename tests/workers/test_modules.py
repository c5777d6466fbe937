"""To a job's module, a worker's process is a script."""

import signal
import textwrap

import pytest

from linda_client import call
from tests.rig.programs import unix_only
from tests.rig.waiting import PATIENCE

pytestmark = pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")


@pytest.fixture
def module(worker, tmp_path, monkeypatch):
    """Write the module `tasks`, where a worker will find it."""
    monkeypatch.chdir(tmp_path)
    return lambda source: (tmp_path / "tasks.py").write_text(textwrap.dedent(source))


def result(ts, name, *args):
    return ts.submit(call(f"tasks:{name}", *args)).result(timeout=PATIENCE)


@unix_only
def test_logging_exit_handlers_and_buffered_files_work(module, worker, ts, tmp_path):
    module("""
        import atexit, logging
        audit = open("audit", "a")
        atexit.register(audit.write, "exit ")

        def job():
            logging.getLogger("app").info("by default")
            logging.basicConfig(filename="log", level=logging.DEBUG, format="%(message)s")
            logging.debug("configured")
            audit.write("job ")
            print("printed")
    """)
    running = worker("--max-jobs", 2, allow=["tasks"])
    result(ts, "job")
    assert running.line() == "printed"
    running.signal(signal.SIGTERM)
    assert running.wait() == 0
    assert [(tmp_path / name).read_text() for name in ("audit", "log")] == ["job exit ", "configured\n"]
    assert "by default" in running.stderr
    assert running.stderr.count(" s done") == 1


@pytest.mark.parametrize("transport", ["websocket", "http"])
def test_a_module_may_patch_with_gevent_in_the_first_job(module, connect_by, name, tmp_path, monkeypatch, transport):
    module("""
        from gevent import monkey; monkey.patch_all()
        import gevent
        from linda_client import current_job

        def job(n):
            current_job().report(n)
            return gevent.spawn(abs, n).get()
    """)
    monkeypatch.syspath_prepend(tmp_path)
    ts = connect_by(transport).space(name)
    with ts.evaluators(1):
        assert [result(ts, "job", -n) for n in range(3)] == [0, 1, 2]


def test_hooks_and_async_jobs_share_a_process_and_its_loop_until_max_jobs(module, worker, ts):
    module("""
        import asyncio, contextlib, os
        from linda_client import aio, current_job
        events = []

        async def setup():
            global client
            client = await aio.connect()
            events.append("setup")

        @contextlib.contextmanager
        def around():
            events.append(f"enter {current_job().attempt}")
            yield
            events.append("exit")

        async def later():
            await client.spaces()
            return os.getpid(), events

        def now():
            asyncio.run(asyncio.sleep(0))
            return os.getpid(), events
    """)
    worker("--setup", "tasks:setup", "--around", "tasks:around", "--max-jobs", 3, allow=["tasks"])
    pids, events = zip(*[result(ts, name) for name in ("later", "now", "later", "later")], strict=True)
    assert pids[0] == pids[1] == pids[2] != pids[3]
    assert events[2:] == (["setup", *["enter 1", "exit"] * 3], ["setup", "enter 1", "exit"])
