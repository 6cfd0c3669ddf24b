"""Which roots workloads trust, and which one signs.

Rotation. The root journal, in the ConfigMap `signet-roots`, decides both. A root in it only moves
forward: added, published, signing, dropped (`ca/journal.py`). Each replica's `RootRotator` compares
the journal with the CA's files and the clock, and proposes the next step by a conditional write. It
acts only on what was stored, so replicas with different files still agree. A new root signs once
every copy of the bundle has held it for the overlap. An old one is dropped once its last leaf has
expired.

Publishing. A `Publisher` keeps every copy of the trust bundle equal to the journal. It is a
controller whose keys are namespaces, so each has its own backoff, and an event in one costs nothing
in the others. Its `TargetIndex` holds the state of each copy: current, lagging, foreign or waived.

Copies tell the rotator three things: whether a new root has reached them; after the journal was
lost, which of the operator's roots were in use; and, by a proof that nobody can forge, that a root
is compromised. Whatever else a copy holds has an effect only in its own namespace.
"""
