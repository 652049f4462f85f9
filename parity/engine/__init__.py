"""Runs checks in worker processes and judges the outcomes."""
