"""Checks a function against the user's own reference. docs/reference.md describes it."""
