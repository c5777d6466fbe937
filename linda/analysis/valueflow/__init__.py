"""From files to what their expressions may be, and what their functions do in which order."""
