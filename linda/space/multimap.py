"""Dicts of dicts that are used as indexes: a key is present only while something is listed under it."""

from collections.abc import Hashable
from typing import Any, TypeVar

_Key = TypeVar("_Key", bound=Hashable)
_Item = TypeVar("_Item", bound=Hashable)


def unlist(index: dict[_Key, dict[_Item, Any]], key: _Key, item: _Item) -> None:
    """Remove an item from those under a key, and the key too if that was its last."""
    del (items := index[key])[item]
    if not items:
        del index[key]
