"""Training loops, as the programs that a user of each framework would write."""
