"""Values, templates, guards and their notation. Knows nothing of storage, clocks or I/O."""
