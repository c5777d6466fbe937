import gc
import tracemalloc
from contextlib import suppress
from itertools import pairwise

import pytest

from linda.limits import Limits
from linda.space.clock import STEP, Unready
from linda.space.context import Context
from linda.space.indexes import Coverage, HashIndex, Order
from linda.space.shelf import Shelf

BY_NUMBER = Coverage("by number", lambda row: True, (0,))


def rows(count, stride=1):
    return [(number + 1, (number * stride,), 0.0, "", None) for number in range(count)]


def steps_of(context):
    (task,) = context.clock.tasks
    context.clock.tasks.clear()
    return 1 + sum(1 for _ in iter(task, True))


@pytest.mark.parametrize("stride", [1, 1024])
def test_a_hash_index_grows_a_little_at_a_time(stride):
    index, many, sizes = HashIndex(BY_NUMBER), rows(25 * STEP, stride), []
    tracemalloc.start()
    try:
        for first in range(0, len(many), STEP):
            for row in many[first : first + STEP]:
                index.add(row)
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert max(after - before for before, after in pairwise(sizes)) < sizes[-1] / 5
    assert all(list(index.rows(row[1])) == [row] for row in many[::97])


def test_young_collections_never_visit_a_vast_index():
    context = Context(0.0, Limits())
    shelf = Shelf(context)
    *old, new = rows(50 * STEP)
    shelf.add(old)
    gc.collect()
    with suppress(Unready):
        shelf.indexes.build("index", BY_NUMBER)
    steps_of(context)
    shelf.add([(new[0], ([],), *new[2:])])
    young = gc.get_objects(0) + gc.get_objects(1)
    assert sum(len(found) for found in young if isinstance(found, dict)) < STEP // 4


@pytest.mark.parametrize("order", [None, Order((0,))])
def test_a_vast_index_is_freed_in_steps(order):
    context = Context(0.0, Limits())
    shelf = Shelf(context)
    shelf.add(rows(26 * STEP))
    with suppress(Unready):
        shelf.indexes.build("index", BY_NUMBER, order)
    steps_of(context)
    index = shelf.indexes.ready("index")
    shelf.indexes.discard_all()
    assert (shelf.indexes, context.memory.used) == ({}, 0)
    assert steps_of(context) >= 26
    assert list(index.by_rank((7,)) if order else index.rows((7,))) == []
