"""The server: the hub that drives the engine, its transports and its HTTP routes. Knows nothing of the clients."""
