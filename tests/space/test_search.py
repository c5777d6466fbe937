"""What searches cost, in rows tried and indexes built."""

from random import Random

import pytest

from linda import effort
from linda.limits import Limits
from linda.match.query import make_query
from linda.match.template.form import Template
from linda.space import indexes, search
from linda.space.clock import Unready
from linda.space.context import Context
from linda.space.indexes import Order
from linda.space.shelf import Shelf


class Stock:
    """A shelf of tuples, whose searches wait for their indexes."""

    def __init__(self, tuples, **limits):
        self.context = Context(0.0, Limits(**limits))
        self.shelf = Shelf(self.context)
        self.shelf.add([(seq, fields, 0.0, "", None) for seq, fields in enumerate(tuples, 1)])

    def ask(self, how, query, *args):
        while True:
            try:
                return how(self.shelf, query, *args)
            except Unready:
                while self.context.clock.tasks:
                    list(iter(self.context.clock.tasks.popitem()[0], True))

    def find(self, text, where=None, **params):
        return self.ask(search.find, make_query(text, where, params))


@pytest.fixture
def tried(monkeypatch):
    seen, matches = [], Template.matches
    monkeypatch.setattr(Template, "matches", lambda self, fields: seen.append(fields) or matches(self, fields))
    return seen


@pytest.fixture
def meter():
    reports = []
    token = effort.METER.set(reports.append)
    yield reports
    effort.METER.reset(token)


@pytest.mark.parametrize("misfits", [100, 400, 20_000])
@pytest.mark.parametrize("where", ["gb <= free", "1 <= gb <= free"])
def test_a_range_finds_its_oldest_row_without_trying_the_misfits(misfits, where, tried):
    chance = Random(1)
    unfit = [500.0] if where == "gb <= free" else [500.0, 0.5]
    sizes = [chance.choice(unfit) for _ in range(misfits)] + [chance.uniform(1, 8) for _ in range(3000)]
    stock = Stock([("job", size) for size in sizes])
    for turn in range(1, 50):
        tried.clear()
        found = stock.find("job(?gb)", where, free=chance.uniform(16, 24))
        assert found[0][0] == misfits + turn
        assert turn == 1 or len(tried) < 12
        stock.shelf.remove(found)
    assert not stock.shelf.indexes.views


def test_a_range_is_paged_by_age_as_its_blocks_split_and_empty(monkeypatch):
    monkeypatch.setattr(indexes, "_BLOCK", 3)
    chance = Random(2)
    stock = Stock([("job", chance.randrange(200)) for _ in range(600)])
    for _ in range(200):
        low, after = chance.randrange(200), chance.choice([0, 300])
        query = make_query("job(?n)", "low <= n < low + 15", {"low": low})
        found = stock.ask(search.find, query, 5, after)
        assert found == [row for row in stock.shelf.rows.after(after) if query.accepts(row)][:5]
        if found:
            stock.shelf.remove(found)
            stock.shelf.add(found[::2])


def test_only_a_query_that_recurs_gets_a_view(tried):
    stock = Stock([("job", n) for n in range(3000)])
    for wanted in range(2900, 2950):
        assert stock.find("job(?n)", "n + 1 == wanted", wanted=wanted)[0][0] == wanted
    assert not stock.shelf.indexes.views
    for _ in range(3):
        tried.clear()
        assert stock.find("job(?n)", "n + 1 == wanted", wanted=2000)[0][0] == 2000
    assert (stock.shelf.indexes.views, tried) == (1, [])


def test_one_index_serves_every_label(tried):
    stock = Stock([(f"sensor{label}", n) for n in range(50) for label in range(100)])
    stock.find("(label, 49)", label="sensor0")
    tried.clear()
    for label in range(100):
        assert stock.find("(label, 49)", label=f"sensor{label}")[0][1] == (f"sensor{label}", 49)
    assert (len(stock.shelf.indexes), tried) == (2, [])


def test_more_shapes_than_there_may_be_indexes_do_not_push_each_other_out():
    stock = Stock([(f"kind{size}", n, *[0] * size) for n in range(50) for size in range(20)], indexes=4)
    kept = []
    for size in [*range(20)] * 3:
        assert stock.find(f"kind{size}(49{', ?' * size})")
        kept.append(list(stock.shelf.indexes.values()))
    assert kept[5] == kept[-1]


@pytest.mark.parametrize("where", [None, "n % 2 == 0"])
@pytest.mark.parametrize(("how", "args"), [(search.find, [search.ALL]), (search.find_ordered, [Order((1,)), 9000])])
def test_a_long_scan_reports_its_effort_as_it_goes(how, args, where, meter):
    found = Stock([("job", n) for n in range(8000)]).ask(how, make_query("job(?n)", where, {}), *args)
    assert len(found) == (4000 if where else 8000)
    assert len(meter) >= 7 and max(meter) < 2 * effort.CHUNK


def test_a_paused_scan_outlives_its_index():
    stock = Stock([("job", n) for n in range(6000)])
    query = make_query("job(?n)", "n > 50 and n % 2 == 0", {})
    stock.ask(search.find, query)

    def discard(units):
        if units >= effort.CHUNK and query.work > 8000:
            for index in stock.shelf.indexes.values():
                list(iter(index.shed, True))
            stock.shelf.indexes.discard_all()

    token = effort.METER.set(discard)
    try:
        assert search.count(stock.shelf, query) == 2974
    finally:
        effort.METER.reset(token)
    assert not stock.shelf.indexes


@pytest.mark.parametrize("where", [None, "n > 5000", "n % 2 == 0"])
def test_a_search_of_a_shared_shelf_never_pauses(where, meter):
    stock, query = Stock([("job", n) for n in range(8000)]), make_query("job(?n)", where, {})
    stock.shelf.shared = True
    assert stock.ask(search.find, query, search.ALL) == [*filter(query.accepts, stock.shelf.rows)]
    assert meter == []
