"""What the engine knows, in parts that each own their data. `state.py` puts them together."""
