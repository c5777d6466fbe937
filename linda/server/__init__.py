"""The HTTP server and the `linda` command. Knows nothing of the clients."""
