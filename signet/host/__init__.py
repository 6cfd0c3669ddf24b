"""Enrolment: how a machine outside the cluster gets a service account's token.

A pod is given a token by kubelet. A host has none, so an operator brings it one, in a *claim*.
After that the host runs the ordinary agent. The issuer takes no part.

    operator (`signet enroll`)                     host (`signet agent`, with no identity flags)
                                                   makes a TLS key, listens, shows a pairing code
    checks the host's key against the code
    POST /v1/hello: secret, host.toml        -->   checks the secret; answers with its defaults
    creates the account, its roles, a token
    preflight: gets a certificate with it
    POST /v1/claim: secret, token, CAs       -->   tries the token, then writes claim.json
    waits for the host's first CSR           <--   runs the agent

The pairing code (`code`) has two parts. The fingerprint of the host's key proves the host to the
operator, so that no token goes to an impostor. The secret proves the operator to the host.

Each side keeps its state in one place. A host is claimed exactly while `claim.json` exists, so a
crash leaves it claimed or claimable, never in between. The cluster's list of hosts is their token
Secrets. A token is withdrawn unless the host may have stored it; if the reply to a claim is lost,
a CSR with the enrolment's label shows that it did.

A claimed host has no kubelet to mount ConfigMaps, so it polls for the trust bundle and the API
server's CA. `signet host reset` wipes the SVID and then the claim; `revoke` ends the token.

    protocol, spec, code, documents, tls, bundle    what both sides use
    daemon/                                         runs on the host
    operator/                                       runs with a kubeconfig
    control                                         `host status` and `reset`, here or remotely
"""
