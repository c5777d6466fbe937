"""The Python client of Linda. `linda_client.aio` has the same API for asyncio.

with connect() as client:
    jobs = client.space("jobs")
    jobs.out("job", 7)
    assert jobs.in_("job", formal("n", int)).n == 7
"""

from typing import TYPE_CHECKING

from linda_client import _pickled_names, _shared, _sync
from linda_client._shared import *  # noqa: F403
from linda_client._sync import *  # noqa: F403

if not TYPE_CHECKING:  # mypy cannot add the lists up, and without one it finds the names by itself
    __all__ = _sync.__all__ + _shared.__all__
_pickled_names.keep_released_names()
