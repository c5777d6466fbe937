"""What happens to a session over time: its comings and goings, its offers and its transactions."""
