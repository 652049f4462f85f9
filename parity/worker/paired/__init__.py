"""Calls a user's function and the user's reference, on arguments that are modelled on one example."""
