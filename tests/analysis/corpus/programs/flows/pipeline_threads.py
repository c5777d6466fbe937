"""A pipeline of three stages, each in a space of its own, ended by a marker."""

from threading import Thread

from linda_client import connect, formal

client = connect()
raw, clean, sizes = client.space("text-raw"), client.space("text-clean"), client.space("text-sizes")


def strip():
    while True:
        m = raw.in_("line", formal("number", int), formal("text", str), order_by="number")
        clean.out("stripped", m.number, m.text.strip())
        if m.number < 0:
            return


def measure():
    while (m := clean.in_("stripped", formal("number", int), formal("text", str))).number >= 0:
        sizes.out("size", m.number, len(m.text))


stages = [Thread(target=strip), Thread(target=measure)]
for stage in stages:
    stage.start()
lines = [" to be ", "or", " not"]
for number, line in enumerate(lines):
    raw.out("line", number, line)
assert [sizes.in_("size", n, int)[2] for n in range(len(lines))] == [5, 2, 3]
raw.out("line", -1, "")
for stage in stages:
    stage.join()
