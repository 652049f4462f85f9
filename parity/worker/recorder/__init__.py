"""Notes the loss calls of a user's script, inside its processes. It imports nothing from outside this package."""
