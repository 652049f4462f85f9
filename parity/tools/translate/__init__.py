"""`parity translate`: a stock call as code for another framework, verified by running both."""
