"""A producer and a consumer with a buffer of two, kept by credits."""

import threading

from linda_client import connect

CREDIT, ITEM = "credit", "item"
buffer = connect().space("buffer")


def produce(words):
    for word in words:
        buffer.in_(CREDIT)
        buffer.out(ITEM, word)


def consume(count):
    words = []
    while len(words) < count:
        _, word = buffer.in_(ITEM, str)
        buffer.out(CREDIT)
        words.append(word)
    return words


buffer.out_many([(CREDIT,), (CREDIT,)])
producer = threading.Thread(target=produce, args=(list("linda"),))
producer.start()
assert "".join(consume(5)) == "linda"
producer.join()
