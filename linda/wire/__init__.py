"""What crosses a connection: the codecs and the messages. Knows nothing of sockets."""
