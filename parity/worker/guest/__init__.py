"""The user's code in a worker: how it arrives in the state that its caller had, and how it leaves."""
