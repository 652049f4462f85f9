"""`parity differences`: the ledger, searched for the installed releases."""
