"""The matching table that every way in must agree on."""

TEMPLATE = '("label", ?i:int, ?f:float, 10)'

MATCHING = [
    (("label", 20, 1.5, 10), {"i": 20, "f": 1.5}),
    (("label", 0, 2.7, 10), {"i": 0, "f": 2.7}),
]
NOT_MATCHING = [
    ("label", 20, 1.5),
    ("label", 20, 1.5, 10, 2),
    ("other", 20, 1.5, 10),
    ("label", 20, 1.5, 5),
    ("label", "20", 1.5, 10),
    ("label", 20, "1.5", 10),
]
