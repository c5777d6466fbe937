"""The guard language: front ends build one `tree`, `evaluation` runs it within a `budget`, and indexes use `ranges`."""
