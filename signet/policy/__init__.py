"""Who may have an identity: the allowlist, and the form in which `policy sync` stores it."""
