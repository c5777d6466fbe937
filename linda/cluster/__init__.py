"""Which node owns which causal group. PostgreSQL decides; nothing here is a consensus protocol."""
