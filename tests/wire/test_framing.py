"""Our WebSocket framing against the `websockets` library's."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode
from websockets.protocol import Protocol, Side

from linda.wire import framing

masks = st.sampled_from([b"", framing.CLEAR, b"mask"])
payloads = st.binary(max_size=300) | st.sampled_from([125, 126, 65535, 65536, 140_001]).map(
    lambda size: (bytes(range(251)) * 600)[:size]
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(payloads, masks)
def test_the_library_reads_what_we_write(payload, mask):
    assert framing.Unwrapper().feed(framing.wrap(payload, mask)) == [(framing.BINARY, payload)]
    reader = Protocol(Side.SERVER if mask else Side.CLIENT, max_size=None)
    reader.receive_data(framing.wrap(payload, mask))
    assert [(frame.opcode, frame.data) for frame in reader.events_received()] == [(Opcode.BINARY, payload)]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(payloads, max_size=4), st.booleans(), st.sampled_from([1, 3, 7, 1000, 10**6]))
def test_we_read_what_the_library_writes_however_it_is_cut(messages, masked, step):
    frames, expected = [], []
    for payload in messages:
        frames += [Frame(Opcode.BINARY, payload), Frame(Opcode.BINARY, b"<" + payload, fin=False)]
        frames += [Frame(Opcode.PING, b"?"), Frame(Opcode.CONT, b">")]
        expected += [(framing.BINARY, payload), (framing.PING, b"?"), (framing.BINARY, b"<" + payload + b">")]
    stream = b"".join(frame.serialize(mask=masked) for frame in frames)
    step, unwrapper = max(step, len(stream) // 3000), framing.Unwrapper()
    assert [one for at in range(0, len(stream), step) for one in unwrapper.feed(stream[at : at + step])] == expected


def test_a_message_past_the_limit_is_refused_by_its_header():
    assert framing.Unwrapper(1000).feed(framing.wrap(bytes(1000), b"mask")) == [(framing.BINARY, bytes(1000))]
    with pytest.raises(framing.TooLarge):
        framing.Unwrapper(1000).feed(framing.wrap(bytes(1001), b"mask")[:4])


@settings(derandomize=True, max_examples=300)
@given(st.binary(max_size=40))
def test_any_bytes_give_messages_or_a_connection_error(data):
    try:
        messages = framing.Unwrapper(100).feed(data)
    except (framing.Malformed, framing.TooLarge):
        return
    assert sum(len(payload) + 2 for _, payload in messages) <= len(data)
