"""Requests and the time in; replies and changes out. Knows nothing of sockets, disks or clocks."""
