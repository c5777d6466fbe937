"""The examples that subscribe to events."""

import pytest

from linda_client import connect
from tests.examples.test_examples import run


@pytest.fixture
def output(server):
    """An example's lines. It must write no errors, and leave no space behind."""

    def of(*command):
        with connect(server.url) as client:
            before = set(client.spaces())
            lines, stderr = run(*command, env={"LINDA_URL": server.url})
            assert (stderr, set(client.spaces()) - before) == ("", set())
        return lines

    return of


def test_each_subscriber_hears_only_what_it_asked_for(output):
    *heard, refusal = output("subscriptions.py")
    assert heard == [
        "ACME dropped below 10.00, to 9.80",
        "ACME dropped below 9.00, to 8.70",
        "",
        "reviewer hears that author changed the plan: Ship in May.",
        "author hears that reviewer changed the plan: Ship in June.",
        "the plan now says: Ship in June.",
        "",
        "badge 17 entered the building",
        "badge 42 entered the building",
        "badge 17 passed sensors [29, 30, 31]",
        "the canteen saw badges [42, 17]",
    ]
    assert refusal.startswith("refused: ") and "badge" in refusal


def test_orders_are_billed_once_and_in_order_and_only_the_unpaid_are_reminded(output):
    assert output("orders.py") == [
        "order 1 will be tried again: the bank did not answer",
        "invoices for ann: [1, 3, 5]",
        "invoices for bob: [2, 4, 6]",
        "alert: with order 4, the mean of bob rose to 465.00",
        "reminder to ann: order 3 is not paid",
        "reminder to ann: order 5 is not paid",
    ]


def test_every_philosopher_eats_and_never_beside_a_neighbour():
    assert run("philosophers.py", "--meals", 8) == (
        ["meals by seat: [8, 8, 8, 8, 8]", "meals beside an eating neighbour: 0", "forks back on the table: 5"],
        "",
    )
