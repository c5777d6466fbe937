"""Patterns: several templates joined under one guard, over a stream of events or over stored tuples."""
