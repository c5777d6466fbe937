"""`deadlock`: opposite orders and rings, and the usual ways of avoiding them."""

import textwrap

import pytest

from tests.rig.analysis import assert_findings_as_marked

LOCKS = """
import asyncio, random, threading
from contextlib import ExitStack, contextmanager
ts.out_many([("lock", "a"), ("lock", "b"), ("lock", "c"), ("lock", "gate")])
def start(function, *args): threading.Thread(target=function, args=args).start()
"""
BACKWARDS = """
def backwards():
    with ts.hold("lock", "b"), ts.hold("lock", "a"): pass
"""
TRANSFERS = """
threading.Thread(target=move, args=("a", "b")).start()
threading.Thread(target=move, args=("b", "a")).start()
"""

AGAINST_BACKWARDS = {
    "holds": """
        def forwards():
            with ts.hold("lock", "a"):
                with ts.hold("lock", "b"): pass  #! deadlock
    """,
    "takes": """
        def forwards():
            ts.in_("lock", "a")
            ts.in_("lock", "b")  #! deadlock
            ts.out_many([("lock", "a"), ("lock", "b")])
    """,
    "a transaction and a read": """
        def forwards():
            with client.transaction() as tx:
                tx.space("jobs").in_("lock", "a")
                tx.space("jobs").rd("lock", "b")  #! deadlock
    """,
    "helpers": """
        def acquire(name): ts.in_("lock", name)
        def release(name): ts.out("lock", name)
        def forwards():
            acquire("a")
            acquire("b")  #! deadlock
            release("b"); release("a")
    """,
    "a class": """
        class Lock:
            def __init__(self, name): self.name = name
            def __enter__(self): ts.in_("lock", self.name)
            def __exit__(self, *error): ts.out("lock", self.name)
        A, B = Lock("a"), Lock("b")
        def forwards():
            with A:
                with B: pass  #! deadlock
    """,
    "a helper that returns a hold": """
        def locked(name): return ts.hold("lock", name)
        def forwards():
            with locked("a"):
                with locked("b"): pass  #! deadlock
    """,
    "an exit stack": """
        def forwards():
            with ExitStack() as stack:
                for name in ("a", "b"):
                    stack.enter_context(ts.hold("lock", name))  #! deadlock
    """,
    "one after the other": """
        def forwards():
            with ts.hold("lock", "a"): pass
            with ts.hold("lock", "b"): pass
    """,
    "a timeout": """
        def forwards():
            with ts.hold("lock", "a"), ts.hold("lock", "b", timeout=1): pass
    """,
    "asyncio's timeouts": """
        async def forwards():
            async with ts.hold("lock", "a"):
                async with asyncio.timeout(1), ts.hold("lock", "b"): pass
                await asyncio.wait_for(ts.rd("lock", "b"), 1)
    """,
    "an early commit": """
        def forwards():
            with client.transaction() as tx:
                tx.space("jobs").in_("lock", "a")
                tx.commit()
                ts.rd("lock", "b")
    """,
    "a take for good": 'def forwards(): ts.in_("lock", "a"); ts.in_("lock", "b")',
    "another space": """
        other = client.space("other"); other.out("lock", "a"); other.out("lock", "b")
        def forwards():
            with other.hold("lock", "a"), other.hold("lock", "b"): pass
    """,
    "before the other starts, and after it has ended": """
        with ts.hold("lock", "a"), ts.hold("lock", "b"): pass
        thread = threading.Thread(target=backwards); thread.start(); thread.join()
        with ts.hold("lock", "a"), ts.hold("lock", "b"): pass
    """,
    "ignored": """
        def forwards():
            with ts.hold("lock", "a"), ts.hold("lock", "b"): pass  # linda: ignore[deadlock]
    """,
}

MOVES = {
    "as given": 'with ts.hold("lock", a), ts.hold("lock", b): pass  #! deadlock',
    "sorted": 'a, b = sorted([a, b])\nwith ts.hold("lock", a), ts.hold("lock", b): pass',
    "sorted by a key": 'a, b = sorted([a, b], key=hash)\nwith ts.hold("lock", a), ts.hold("lock", b): pass',
    "sorted in place": 'both = [a, b]; both.sort()\nwith ts.hold("lock", both[0]), ts.hold("lock", both[1]): pass',
    "min and max": 'with ts.hold("lock", min(a, b)), ts.hold("lock", max(a, b)): pass',
    "swapped": 'if hash(a) > hash(b): a, b = b, a\nwith ts.hold("lock", a), ts.hold("lock", b): pass',
    "by a test": """
        if hash(a) < hash(b):
            with ts.hold("lock", a), ts.hold("lock", b): pass
        else:
            with ts.hold("lock", b), ts.hold("lock", a): pass
    """,
    "by a test and a return": """
        if hash(a) < hash(b):
            with ts.hold("lock", a), ts.hold("lock", b): return
        with ts.hold("lock", b), ts.hold("lock", a): pass
    """,
    "behind a tuple": 'with ts.hold("lock", "gate"), ts.hold("lock", a), ts.hold("lock", b): pass',
    "behind a lock": 'with threading.main_thread, ts.hold("lock", a), ts.hold("lock", b): pass',
    "together": 'with ts.hold(pattern("lock(a) as x, lock(b) as y", a=a, b=b)): pass',
}

BOTH = 'with ts.hold("fork", {}), ts.hold("fork", {}): pass'
DINERS = {
    "left then right": BOTH.format("i", "(i + 1) % n") + "  #! deadlock",
    "right then left": BOTH.format("(i - 1) % n", "i") + "  #! deadlock",
    "by name": BOTH.format('f"f{i}"', 'f"f{(i + 1) % n}"') + "  #! deadlock",
    "in a loop": """
        forks = i, (i + 1) % n
        for fork in forks: ts.in_("fork", fork)  #! deadlock
        for fork in reversed(forks): ts.out("fork", fork)
    """,
    "at random": f"a, b = random.sample(range(n), 2)\n{BOTH.format('a', 'b')}  #! deadlock",
    "at random, in order": f"a, b = sorted(random.sample(range(n), 2))\n{BOTH.format('a', 'b')}",
    "a row": BOTH.format("i", "i + 1"),
    "the lower first": BOTH.format("min(i, (i + 1) % n)", "max(i, (i + 1) % n)"),
    "odd and even": f"if i % 2:\n {BOTH.format('i', '(i + 1) % n')}\nelse:\n {BOTH.format('(i + 1) % n', 'i')}",
    "one is left-handed": f"a, b = (i, (i + 1) % n) if i else (1, 0)\n{BOTH.format('a', 'b')}",
    "one stays away": f"if i == 0: return\n{BOTH.format('i', '(i + 1) % n')}",
    "a room": f"ts.out('room')\nwith ts.hold('room'):\n {BOTH.format('i', '(i + 1) % n')}",
    "a timeout": BOTH.format("i", "(i + 1) % n, timeout=1"),
}


def function(head, body):
    return f"def {head}:\n" + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n"


@pytest.mark.parametrize("source", AGAINST_BACKWARDS.values(), ids=AGAINST_BACKWARDS)
def test_against_the_opposite_order(tmp_path, source):
    source = textwrap.dedent(source)
    assert_findings_as_marked(tmp_path, LOCKS + source + "\n" + BACKWARDS)


@pytest.mark.parametrize("body", MOVES.values(), ids=MOVES)
def test_one_function_with_its_arguments_both_ways_round(tmp_path, body):
    assert_findings_as_marked(tmp_path, LOCKS + function("move(a, b)", body) + TRANSFERS)


@pytest.mark.parametrize("body", DINERS.values(), ids=DINERS)
def test_philosophers(tmp_path, body):
    table = """
def main(n):
    for i in range(n):
        ts.out("fork", name_of(i))
        threading.Thread(target=dine, args=(i, n)).start()
"""
    assert_findings_as_marked(tmp_path, "import random, threading\n" + function("dine(i, n)", body) + table)


def test_a_ring_with_an_empty_seat(tmp_path):
    dine = function("dine(i, n)", BOTH.format("i", "(i + 1) % n"))
    assert_findings_as_marked(tmp_path, dine + 'for i in range(4): ts.out("fork", i); ts.submit(call(dine, i, 5))')


def test_a_cycle_of_three_names_each_place(tmp_path):
    source = """
def one():
    with ts.hold("lock", "a"), ts.hold("lock", "b"): pass  #! deadlock
def two():
    with ts.hold("lock", "b"), ts.hold("lock", "c"): pass
def three():
    with ts.hold("lock", "c"), ts.hold("lock", "a"): pass
"""
    (finding,) = assert_findings_as_marked(tmp_path, LOCKS + source)
    assert 'main.py:10 keeps ("lock", "b") from line 10 while it waits for ("lock", "c")' in finding.message
    assert 'main.py:12 keeps ("lock", "c")' in finding.message


def test_one_thread_may_use_both_orders(tmp_path):
    forwards = 'with ts.hold("lock", "a"), ts.hold("lock", "b"): pass\n'
    assert_findings_as_marked(tmp_path, LOCKS + BACKWARDS + forwards + "backwards()")


def test_threads_that_run_one_after_the_other(tmp_path):
    forwards = 'def forwards():\n with ts.hold("lock", "a"), ts.hold("lock", "b"): pass\n'
    each = "thread = threading.Thread(target={}); thread.start(); thread.join()\n"
    assert_findings_as_marked(
        tmp_path, LOCKS + BACKWARDS + forwards + each.format("forwards") + each.format("backwards")
    )


def test_methods_under_one_lock_of_python_s(tmp_path):
    source = """
class Store:
    def save(self):
        with self.mutex, ts.hold("lock", "a"), ts.hold("lock", "b"): pass
    def load(self):
        with self.mutex, ts.hold("lock", "b"), ts.hold("lock", "a"): pass
"""
    assert_findings_as_marked(tmp_path, LOCKS + source)


def test_the_first_reader_locks_for_all(tmp_path):
    source = """
        ts.out("readers", 0); ts.out("room")
        def read():
            _, n = ts.in_("readers", int)
            if n == 0: ts.in_("room")
            ts.out("readers", n + 1)
            _, n = ts.in_("readers", int)
            if n == 1: ts.out("room")
            ts.out("readers", n - 1)
    """
    assert_findings_as_marked(tmp_path, source)
