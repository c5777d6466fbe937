"""Counting words: mappers claim chapters, and the boss adds up their counts."""

from collections import Counter
from threading import Thread

from linda_client import connect, template

CHAPTER = template('("chapter", ?text:str)')


def mapper():
    with connect() as client:
        for claim in client.space("books").claims(CHAPTER, until_empty=True):
            with claim:
                for word, times in Counter(claim.match.text.split()).items():
                    claim.space("books").out("tally", word, times)


with connect() as client:
    books = client.space("books")
    books.out("chapter", "a rose is a rose")
    books.out("chapter", "is a rose")
    mappers = [Thread(target=mapper) for _ in range(2)]
    for each in mappers:
        each.start()
    for each in mappers:
        each.join()
    totals = Counter()
    for tally in books.in_many(template('("tally", ?word:str, ?times:int)'), where="times > 0"):
        totals[tally.word] += tally.times
    assert totals["rose"] == 3
