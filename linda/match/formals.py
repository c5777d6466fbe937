"""The name by which stored pickles and released workers know `template/formals.py`."""

from linda.match.template.formals import *  # noqa: F403
