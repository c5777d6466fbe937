"""The tuples that every contestant is given."""

Item = tuple[str, int, float, str]

ANY_ITEM = ("item", int, float, str)


def item(number: int) -> Item:
    """Each field after the label is unique to its tuple, so any of them can serve as a key."""
    return "item", number, number + 0.5, f"payload-{number:08}"
