"""A callback answers requests for prices, from quotes that expire."""

from linda_client import connect, formal, template

client = connect()
desk = client.space("desk")


def price_of(m):
    quote = desk.rd(template('("quote", symbol, ?price:float)', symbol=m.symbol))
    return quote.price * m.shares


for symbol, price in {"ACME": 9.5, "GLOBEX": 7.0}.items():
    desk.out("quote", symbol, price, ttl=60)
with desk.subscribe("value", formal("symbol", str), formal("shares", int), where="shares > 0", callback=price_of):
    assert desk.request("value", "ACME", 2) == 19.0
client.close()
