"""`linda-shell`: Linda's operations as statements, typed at a prompt or read from a script. Nothing here is public."""
