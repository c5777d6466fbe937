"""What one subscriber heard, to be set against the record of all events."""

from math import inf


class Transcript:
    def __init__(self, name, past, begun):
        """The `past` events were confirmed before it asked to subscribe. Any but those `begun` came after it had."""
        self.name, self._past, self._begun = name, past, begun
        self.entries = []
        """Events; and for each `Overflow` the number missed, or None if that was unknown."""

    def starts(self, record):
        """The earliest and the latest place in the record at which the subscription can have begun."""
        earliest = max((place + 1 for place, event in enumerate(record) if event in self._past), default=0)
        return earliest, next((place for place, event in enumerate(record) if event not in self._begun), len(record))

    def check(self, record, starts, finished):
        """Follow the entries along the record. A subscriber that has `finished` must have reached its end."""
        places = {event: place for place, event in enumerate(record)}
        earliest, latest = starts
        for entry in self.entries:
            if entry is None:
                latest = inf
            elif isinstance(entry, int):
                earliest, latest = earliest + entry, latest + entry
            else:
                assert entry in places, f"{self.name} heard {entry}, which never happened"
                assert places[entry] >= earliest, f"{self.name} heard {entry} twice, out of order, or despite a gap"
                assert places[entry] <= latest, f"unheard by {self.name}: {record[latest : places[entry]]}"
                earliest = latest = places[entry] + 1
        assert earliest <= len(record), f"{self.name} was told of more gaps than there were events"
        assert not finished or latest >= len(record), f"unheard by {self.name}: {record[latest:]}"
