from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from linda.space.rows import Rows

ROWS = [(seq, ("n", seq), 0.0, "", None) for seq in range(1, 41)]
batches = st.lists(st.sampled_from(ROWS), unique=True, max_size=12)
runs = st.builds(lambda start, length: ROWS[start : start + length], st.integers(0, 39), st.integers(1, 12))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), batches | runs), min_size=5, max_size=30))
def test_rows_equal_a_sorted_list(changes):
    rows, plain = Rows(), []
    with patch("linda.space.rows._CHUNK", 3):
        for adding, batch in changes:
            if adding and (new := sorted(row for row in batch if row not in plain)):
                rows.add(new)
                plain = sorted(plain + new)
            elif old := [row for row in batch if row in plain]:
                rows.remove(old)
                plain = [row for row in plain if row not in old]
            assert (list(rows), len(rows)) == (plain, len(plain))
            for seq in range(42):
                assert list(rows.after(seq)) == [row for row in plain if row[0] > seq]
                assert rows.get(seq) is next((row for row in plain if row[0] == seq), None)
