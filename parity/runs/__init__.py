"""Runs: their records, their files, and the differences between two."""
