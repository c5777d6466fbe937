"""Readers and writers: a writer shuts the turnstile, and waits until no reader is left."""

from concurrent.futures import ThreadPoolExecutor

from linda_client import connect, formal

client = connect()
library = client.space("library")


def change_readers(by):
    _, readers = library.in_("readers", int)
    library.out("readers", readers + by)


def read():
    with library.hold("turnstile"):
        change_readers(+1)
    try:
        return library.rd("page", formal("text", str)).text
    finally:
        change_readers(-1)


def write(words):
    with library.hold("turnstile"):
        library.rd("readers", 0)
        for word in words:
            library.out("page", word, replace=("page", str))


library.out("turnstile")
library.out("readers", 0)
library.out("page", "blank")
with ThreadPoolExecutor(4) as pool:
    work = [pool.submit(read), pool.submit(write, ["draft", "final"]), pool.submit(read)]
    for each in work:
        each.result()
assert read() == "final"
