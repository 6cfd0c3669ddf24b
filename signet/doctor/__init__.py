"""`signet inspect` and `signet doctor`. They change nothing."""
