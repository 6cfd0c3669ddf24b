"""From a waiting request to its certificate.

A `Backlog` follows the requests of one kind, and hands each to `csr` or `pod_certificate`. `review`
turns it into an `Approved`, or raises a `Refusal`. The `Signer` takes nothing but an `Approved`.
Each answer is a write that is conditional on the version that was reviewed, so replicas need no
leader.
"""
