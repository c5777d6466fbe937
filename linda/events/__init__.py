"""Subscriptions, the index of their guards, and the delivery of events. Knows nothing of I/O."""
