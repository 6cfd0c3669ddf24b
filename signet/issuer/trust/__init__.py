"""Which roots workloads trust, and which one signs.

The root journal, in the ConfigMap `signet-roots`, decides both. Each replica's `RootRotator`
proposes changes to it from the CA's files, and acts only on what was stored. A `Publisher` keeps
every copy of the trust bundle equal to the journal, one key at a time, and its `TargetIndex` knows
the state of each copy.

Copies tell the rotator three things: whether a successor has reached them; after the journal was
lost, which of the operator's roots were in use; and, by a proof that nobody can forge, that a root
is compromised. Whatever else a copy holds has an effect only in its own namespace.
"""
