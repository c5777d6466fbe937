"""What annotations are at run time."""

import inspect
import pydoc

import pytest

import linda_client
from linda_client import Match, aio
from tests.typing.overloads import STUB, stub

each_client = pytest.mark.parametrize("client", [linda_client, aio], ids=["sync", "asyncio"])


@each_client
def test_signatures_show_results(client):
    def result(method):
        return inspect.signature(method).return_annotation

    assert result(client.Space.in_) is Match
    assert result(client.Space.rdp) == Match | None
    assert result(client.Space.in_many) == list[Match]
    assert result(client.Space.count) is int
    assert result(client.Transaction.commit) is None
    assert result(client.Space.claim) == "Claim"
    assert result(client.Space.submit) == "Handle"


@each_client
@pytest.mark.parametrize("name", ["Claim", "Client", "Handle", "Hold", "Space", "Subscription", "Transaction"])
def test_help_shows_no_generator(client, name):
    text = pydoc.render_doc(getattr(client, name), renderer=pydoc.plaintext)
    assert " -> " in text
    assert "Generator[" not in text


@each_client
def test_annotations_of_users_can_be_evaluated(client):
    for kind in (client.Claim, client.Hold, client.Subscription):
        assert kind[Match[str, int]].__origin__ is kind


def test_the_stub_is_what_its_script_writes():
    assert STUB.read_text(encoding="utf-8") == stub(), "run `python -m tests.typing.overloads`"
