"""A pattern finds the invoice that is not paid in time."""

from linda_client import connect, pattern

OVERDUE = pattern("invoice(?id:int, ?amount:float), not payment(?id:int)")
with connect() as client:
    books = client.space("accounts")
    with books.subscribe(OVERDUE, within=0.1, where="amount > 10") as reminders:
        with client.transaction() as tx:
            post = tx.space("accounts")
            post.publish("invoice", 1, 40.0)
            post.publish("invoice", 2, 99.0)
            post.publish("payment", 1)
        assert reminders.next().id == 2
