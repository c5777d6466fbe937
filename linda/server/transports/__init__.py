"""The ways in which frames reach the hub."""
