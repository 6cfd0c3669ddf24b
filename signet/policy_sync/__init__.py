"""`signet policy sync`: fetches and verifies the policy, in a process that has no CA key."""
