"""The names that stored pickles hold. Unlike its neighbours, this needs no history."""

import pickle
import subprocess
import sys
from functools import reduce
from pickletools import genops

import cloudpickle
import pytest

import linda_client

RELEASED = {
    "call": "linda_client._active:call",
    "formal": "linda.match.formals:formal",
    "pattern": "linda_client._patterns:pattern",
    "Client": "linda_client._sync:Client",
    "Client.attach": "linda_client._client:BaseClient.attach",
    "Handle.result": "linda_client._evaluating:BaseHandle.result",
    "LindaWarning": "linda_client._warnings:LindaWarning",
    "Match": "linda_client._match:Match",
    "Record": "linda.match.values:Record",
    "Sink.next": "linda_client._sinks:Sink.next",
    "Space.claim": "linda_client._claiming:Claiming.claim",
    "Space.in_": "linda_client._reading:Reading.in_",
    "Space.out": "linda_client._writing:Writing.out",
    "Space.publish": "linda_client._events:Events.publish",
}


@pytest.mark.parametrize("public", RELEASED)
def test_a_pickle_holds_the_released_name(public):
    written = cloudpickle.dumps(reduce(getattr, public.split("."), linda_client))
    assert [text for _, text, _ in genops(written) if isinstance(text, str)] == RELEASED[public].split(":")


@pytest.mark.parametrize("name", ["linda_client._settings:Settings", "linda.match.formals:ANY", RELEASED["Space.in_"]])
def test_a_released_name_loads_in_a_process_that_has_imported_nothing(name):
    data = pickle.PROTO + b"\4" + pickle.GLOBAL + name.replace(":", "\n").encode() + b"\n" + pickle.STOP
    subprocess.run([sys.executable, "-c", f"import pickle; pickle.loads({data!r})"], check=True)
