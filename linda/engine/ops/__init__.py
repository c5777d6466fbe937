"""The handlers of requests, in a file for each section of the protocol. `table.py` lists them.

A handler is named after its operation, which `linda/wire/messages/` describes. It returns the request's result, or a
`Wait`. If it raises, or returns None, it has changed nothing.
"""
