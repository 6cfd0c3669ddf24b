"""A CA key in a hardware security module (HSM), reached through PKCS #11."""
