"""`import` and `export`. Only those statements load this package."""
