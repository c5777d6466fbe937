"""Templates: their notation, how Python spells them, and which tuples they match."""
