"""A bakery: customers draw numbers, and are served in that order."""

from concurrent.futures import ThreadPoolExecutor

from linda_client import connect, formal

NEXT = ("next ticket", formal("number", int))
served = []


def customer(shop):
    ticket = shop.in_(*NEXT)
    shop.out("next ticket", ticket.number + 1)
    shop.in_("serving", ticket.number)
    try:
        served.append(ticket.number)
    finally:
        shop.out("serving", ticket.number + 1)


with connect() as client:
    shop = client.space("bakery")
    shop.out("next ticket", 1)
    shop.out("serving", 1)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(customer, shop)
assert served == [1, 2, 3, 4]
