"""A late joiner reads a room's history, and then hears what is new."""

from linda_client import connect, template


def room_of(client, topic):
    return client.space(f"chat-{topic}")


def say(room, who, text):
    room.out("said", who, text, ttl=3600)


with connect() as client:
    room = room_of(client, "python")
    say(room, "ann", "hello")
    with room.subscribe(template("said(?who:str, ?text:str)"), where='who == "ann"', existing=True) as feed:
        say(room, "bob", "hi")
        say(room, "ann", "bye")
        assert [feed.next().text for _ in range(2)] == ["hello", "bye"]
