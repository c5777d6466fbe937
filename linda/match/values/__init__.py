"""Values: what a field may be, when two are the same, their order, and how they are printed."""

from linda.match.values.canonical import Array, Record

__all__ = ["Array", "Record"]
Array.__module__ = Record.__module__ = __name__  # stored pickles and released workers know them by this name
