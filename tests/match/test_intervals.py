import random

from linda.match.intervals import Intervals


def test_intervals_equal_a_set_and_a_loop():
    chance = random.Random(1)
    intervals, expected = Intervals(), set()
    for _ in range(3000):
        low = chance.randrange(40)
        interval = low, low + chance.randrange(-1, 8)
        assert intervals.get(interval) == (interval if interval in expected else None)
        if interval in expected:
            intervals.discard(interval)
        else:
            intervals.add(interval, interval)
        expected ^= {interval}
        point = chance.randrange(48)
        assert sorted(intervals.around(point)) == sorted(each for each in expected if each[0] <= point <= each[1])


def test_a_search_compares_few_intervals_however_they_were_added():
    compared = []

    class Point(int):
        def __gt__(self, other):
            compared.append(other)
            return int(self) > other

    intervals = Intervals()
    for low in range(4000):
        intervals.add((low, low + 1), low)
    assert sorted(intervals.around(Point(3000))) == [2999, 3000]
    assert 0 < len(compared) < 50
