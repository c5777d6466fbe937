"""The tuples that every contestant is given."""

from typing import Any

Item = tuple[Any, ...]

ANY_ITEM = ("item", int, float, str)


def item(number: int) -> Item:
    """Each field after the label is unique to its tuple, so any of them can serve as a key."""
    return "item", number, number + 0.5, f"payload-{number:08}"


ANY_PAGE = ("page", int, dict)


def page(number: int, links: int = 20) -> Item:
    """What a crawler might pass on: by default a document of 85 values, in about 850 bytes of CBOR."""
    found = [{"url": f"/pages/{number}/{link}", "text": f"Link {link}", "follow": True} for link in range(links)]
    return "page", number, {"url": f"/pages/{number}", "status": 200, "seconds": 0.25, "links": found}
