"""What the samples in docs/templates.md take for granted."""

from linda_client import connect, formal, template

__all__ = ["formal", "template", "ts"]

ts = connect().space()
ts.out_many([("label", 20, 1.5, 10), ("label", 0, 2.7, 10)])
