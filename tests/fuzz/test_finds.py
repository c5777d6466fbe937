"""Inputs that fuzzing found, each with the right answer."""

import pytest

from linda.store.encoding import Damaged
from linda.wire import cbor
from tests.fuzz.targets import TARGETS

WIDE = {"width": 2**61, "fields": [1], "seqs": [1], "times": 1.0, "sources": "w"}


@pytest.mark.parametrize("runs", [1, [1], [["s"]], *([["s", "row", [], [1], rows]] for rows in ([], {}, WIDE))])
def test_a_commit_of_the_wrong_shape_is_damage_though_its_checksum_is_right(runs):
    with pytest.raises(Damaged, match="wrong shape"):
        TARGETS["log"].read(cbor.dumps(runs))
