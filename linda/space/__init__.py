"""Indexed tuple stores, transactions and deadlines. Knows nothing of subscriptions or I/O."""
