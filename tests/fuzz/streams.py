"""Frames and series, in Arrow's stream format."""

from datetime import date

import pandas as pd
import polars as pl
import pyarrow  # noqa: F401 (so that importing this module fails without it)

from linda.match.values import frames

_KINDS = [*frames.CLASSES]
_COLUMNS = {"n": [1, None], "text": ["a", "bc"], "day": [date(2000, 1, 1), None], "list": [[1], [2, 3]]}
_FRAMES = {
    "linda_pandas_frame": pd.DataFrame(_COLUMNS).astype({"text": "category"}),
    "linda_pandas_series": pd.Series([True, False], pd.period_range("2000-01", periods=2, freq="M")),
    "linda_polars_frame": pl.DataFrame(_COLUMNS | {"struct": [{"a": 1}, None]}).cast({"text": pl.Categorical}),
    "linda_polars_series": pl.Series([b"a", None]),
}
STREAMS = [bytes([_KINDS.index(kind)]) + frames.dump(kind, frame)["arrow"] for kind, frame in _FRAMES.items()]
"""The first byte says which class is to read the rest."""


def read_stream(data):
    frames.load(_KINDS[sum(data[:1]) % len(_KINDS)], {"arrow": data[1:], "name": "a"})
