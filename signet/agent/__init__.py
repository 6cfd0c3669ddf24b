"""`signet agent`: keeps one workload's key and certificate (its SVID) fresh on disk.

The agent makes a key, creates a CertificateSigningRequest for it as the workload's own service
account, and polls that request until the issuer answers (`requester`). It checks the certificate
against the key, the identity and the trust bundle, and only then writes both to the identity
directory, with one rename (`rotator`, `directory`). The key never leaves the machine, and a good
SVID is never replaced by a bad one or by half of one.

`service.Agent` runs four tasks. None waits for another, so a proxy that hangs delays no renewal:

    renew    Waits until the SVID is due (`schedule`), then gets a new one, with backoff.
    restore  Writes the SVID again if something has changed or removed its files (`output`).
    reload   Tells the workload of each new SVID or bundle: by POST /reload, a signal or a command.
    poll     Every few seconds, reads the bundle's file (`trust`), the identity directory and the
             wall clock, and wakes whichever of the other three has work.

With --workload-api-socket, a fifth serves the SVID and bundle to SPIFFE libraries (`workload_api`).

The identity directory is the only state. After a restart the agent keeps the SVID that it finds
there if that passes the same checks, so an init container and a sidecar cost one request.

One agent runs beside every workload, so it imports little: nothing of `signet.host` or of the
issuer, and the metrics library, h2, signals and commands only when asked.
"""
