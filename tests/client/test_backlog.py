"""Frames that the network cannot take at once."""

from concurrent.futures import ThreadPoolExecutor

from linda_client import embedded


def test_threads_send_and_receive_large_frames_at_the_same_time():
    with embedded() as client, ThreadPoolExecutor(4) as threads:
        ts = client.space()

        def carry(number):
            blob = bytes([number]) * (8_000_000 if number % 2 else 8)
            ts.out("file", number, blob)
            return ts.in_("file", number, bytes)[2] == blob

        assert list(threads.map(carry, range(12))) == [True] * 12
