"""The client's half of the protocol, without I/O or a clock."""
