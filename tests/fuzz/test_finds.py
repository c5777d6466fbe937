"""Inputs that fuzzing found, each with the right answer."""

import pytest

from linda.errors import InvalidRequest, StoreError
from linda.store.encoding import Damaged
from linda.wire import cbor
from tests.fuzz.corpus import ERRORS
from tests.fuzz.targets import TARGETS

WIDE = {"width": 2**61, "fields": [1], "seqs": [1], "times": 1.0, "sources": "w"}


@pytest.mark.parametrize("runs", [1, [1], [["s"]], *([["s", "row", [], [1], rows]] for rows in ([], {}, WIDE))])
def test_a_commit_of_the_wrong_shape_is_damage_though_its_checksum_is_right(runs):
    with pytest.raises(Damaged, match="wrong shape"):
        TARGETS["log"].read(cbor.dumps(runs))


@pytest.mark.parametrize("query", [b"sslmode=\xaa", b"sslcert=a%00"])
def test_a_stores_address_with_bytes_that_are_no_text_is_refused(query):
    with pytest.raises(StoreError, match="address"):
        TARGETS["postgres"].read(b"postgresql:///db?" + query)


@pytest.mark.timeout(60)
@pytest.mark.parametrize("opening", ["", "Traceback (most recent call last):\n", ERRORS[1]])
def test_the_cause_of_a_vast_error_is_found_in_linear_time(opening):
    for piece in (" ", "\n", " \n", " | ", "'", "1.", "abcdef01-", opening):
        TARGETS["causes"].read((opening + piece * (300_000 // len(piece or " "))).encode())


def test_a_zone_of_very_many_folders_is_unknown():
    with pytest.raises(InvalidRequest, match="not a time zone"):
        TARGETS["cron"].read(b"* * * * *\n" + b"a/" * 1000 + b"a")
