"""Connections and their transports: all that touches a socket or waits for one."""
