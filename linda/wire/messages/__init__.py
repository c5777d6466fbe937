"""Every request of the framed protocol. A class's name, in snake case, is its operation; its fields are the arguments.

An argument that is null or absent takes its default. A `timeout` of None waits for ever, and `tx` is the id of the
request that began the transaction. Where a request names further spaces, its handler checks the rights on those.
`../operations.py` has the other facts about each. The engine's `ops/` has the same files.
"""

from importlib import import_module
from pkgutil import iter_modules

for _section in iter_modules(__path__):  # declaring a message is what makes it known
    import_module(f"{__name__}.{_section.name}")
