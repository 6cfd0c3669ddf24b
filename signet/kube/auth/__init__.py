"""Reading a kubeconfig's entries, and turning its user into credentials."""
