"""From a waiting request to its certificate."""
