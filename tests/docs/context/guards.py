"""What the samples in docs/guards.md take for granted."""

from math import sqrt
from types import SimpleNamespace

from linda_client import connect, formal

__all__ = ["formal", "here", "reach", "sqrt", "ts"]

here, reach = SimpleNamespace(x=0.0, y=0.0), 5.0
ts = connect().space()
ts.out_many([("job", 8), ("job", 24), ("car", 3.0, 4.0)])
