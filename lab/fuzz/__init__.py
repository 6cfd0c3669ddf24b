"""`scripts/fuzz`: coverage-guided fuzzing of Signet's parsers, in process and with no network."""
