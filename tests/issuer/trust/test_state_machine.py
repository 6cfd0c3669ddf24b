"""Rotation under whatever can happen to it, in any order. Each rule is then broken on purpose."""

from datetime import timedelta

import attrs
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from signet.ca import journal as journal_module
from signet.ca import revocation
from signet.ca.journal import Holdings, RootJournal
from signet.ca.keyring import Keyring
from signet.issuer import clock_check
from signet.issuer.trust.rotation import Rotation
from signet.issuer.trust.survey import Survey
from signet.issuer.trust.targets import TargetIndex
from signet.pki.authority import BACKDATE, fingerprint
from signet.runtime.clock import TimeRange
from tests.issuer.trust.model import HOME, KIND, OVERLAP, TENANTS, TTL, Cluster, Replica
from tests.pki.certificates import new_authority

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
REPLICA, TENANT, PICK = st.sampled_from([0, 1]), st.sampled_from(TENANTS), st.integers(0, 5)
SKEWS = st.sampled_from([0 * HOUR, 25 * HOUR, -25 * HOUR, 20 * MINUTE, -20 * MINUTE])
LIVES = st.sampled_from([900 * DAY, 900 * DAY, 3 * DAY])

KEEPS_ROOT = "a valid leaf lost its root"
WAITS = "a root signed too early"
STAYS_OUT = "a compromised root came back"


class Rotations(RuleBasedStateMachine):
    promises = (KEEPS_ROOT, WAITS, STAYS_OUT)

    def check(self, invariant, holds):
        assert holds or invariant not in self.promises, invariant

    @initialize(life=LIVES, stage=st.integers(0, 3))
    def install(self, life, stage=0):
        self.cluster, self.refusing = Cluster(), set()
        self.files = self.secret = Keyring(self.new_root(life))
        self.backups, self.old_records = [self.files], []
        self.replicas = [Replica(self.cluster, self.secret) for _ in range(2)]
        self.leaves, self.stolen, self.reached = {}, set(), {}
        self.settle()
        # Most of what can go wrong needs a rotation, so most runs begin in one.
        if stage:
            self.rotate(900 * DAY)
        self.time_passes([OVERLAP, 20 * HOUR][: max(0, stage - 1)])

    def new_root(self, life):
        self.cluster.now += MINUTE
        authority = new_authority(self.cluster.now, life)
        return {fingerprint(authority.root): authority}

    # The operator

    @rule(life=LIVES)
    def rotate(self, life):
        self.change(authorities=self.files.authorities | self.new_root(life))

    @rule(has_key=st.booleans())
    def replace_compromised(self, has_key):
        old = self.files.authorities
        proofs = {name: revocation.prove(old[name]) for name in old if has_key}
        self.stolen |= old.keys() | self.files.drops
        self.change(
            authorities=self.new_root(900 * DAY),
            replaces=self.files.replaces | old.keys(),
            revocations=self.files.revocations | proofs,
        )

    @rule()
    def drop_a_root_that_has_handed_over(self):
        journal, (oldest, *rest) = self.cluster.journal(), self.files.authorities
        if journal and journal.signer and journal.signer.fingerprint in rest:
            kept = {name: self.files.authorities[name] for name in rest}
            self.change(authorities=kept, drops=self.files.drops | {oldest})

    def change(self, **changes):
        self.files = attrs.evolve(self.files, **changes)
        self.backups.append(self.files)
        self.apply(self.files)

    @rule(back=PICK)
    def apply_a_backup(self, back):
        self.apply(self.backups[-1 - back % len(self.backups)])

    def apply(self, files):
        self.secret = files
        self.replicas[0].files.set(files)  # Kubelet is late with the other's.
        self.settle()

    @rule(place=TENANT)
    def waive(self, place):
        self.cluster.waived ^= {place}
        self.settle()

    # The cluster

    @rule(waits=st.lists(st.sampled_from([MINUTE, OVERLAP, 20 * HOUR]), min_size=1, max_size=3))
    def time_passes(self, waits):
        for wait in waits:
            self.cluster.now += wait
            self.settle()

    @rule(which=REPLICA, skew=SKEWS, is_brief=st.booleans())
    def step_a_clock(self, which, skew, is_brief):
        self.cluster.server_skew = self.replicas[1 - which].skew = 0 * HOUR
        self.replicas[which].skew = skew
        self.settle()
        self.replicas[which].skew *= not is_brief

    @rule(skew=SKEWS)
    def step_the_api_servers_clock(self, skew):
        for replica in self.replicas:
            replica.skew = 0 * HOUR
        self.cluster.server_skew = skew
        self.settle()
        self.cluster.server_skew = 0 * HOUR

    @rule(which=REPLICA)
    def restart(self, which):
        self.replicas[which] = Replica(self.cluster, self.secret, self.replicas[which].skew)
        self.settle()

    @rule(place=TENANT)
    def refuse_writes_or_stop_refusing(self, place):
        self.refusing ^= {place}
        self.settle()

    @rule(back=st.none() | PICK, restarts=st.booleans())
    def lose_or_rewind_the_record(self, back, restarts):
        # A backup is older than the record that it replaces.
        self.old_records = [] if back is None else self.old_records[: -back - 1]
        self.cluster.record = self.old_records[-1] if self.old_records else None
        if restarts:
            self.replicas = [Replica(self.cluster, self.secret) for _ in range(2)]
        self.settle()

    @rule(files_back=PICK, record_back=st.none() | PICK)
    def lose_the_namespace_and_restore(self, files_back, record_back):
        self.cluster.copies.pop(HOME, None)
        self.secret = self.backups[-1 - files_back % len(self.backups)]
        self.lose_or_rewind_the_record(record_back, restarts=True)

    # The replicas, and what must hold at each thing that they do

    def settle(self):
        for _ in range(20):
            if not [replica for replica in self.replicas if self.run(replica)]:
                break
        else:
            raise AssertionError("the replicas never stop writing")
        for replica in self.replicas:
            self.issue(replica)

    def run(self, replica):
        if proposed := replica.propose():
            self.check_handover(replica.rotation.journal, proposed)
            self.cluster.record = proposed.to_json()
            self.old_records.append(self.cluster.record)
            return True
        return sum(self.publish(replica, place) for place in replica.due_writes())

    def publish(self, replica, place):
        cluster, index = self.cluster, replica.index
        if place in self.refusing:
            is_news = index.targets[place].tried != index.content.digest
            replica.note_refusal(place)
            return is_news
        before, remembered = cluster.roots_at(place), self.remembered(place)
        cluster.store(place, KIND.manifest(index.content))
        after = cluster.roots_at(place)
        self.check(STAYS_OUT, not after & remembered)
        valid = {root for root, end in self.leaves.items() if end > cluster.now}
        self.check(KEEPS_ROOT, place == HOME or not (before - after) & valid - self.stolen)
        self.reached = dict.fromkeys(after, cluster.now) | self.reached
        return True

    def issue(self, replica):
        if (authority := replica.rotation.signing) and replica.clocks.now():
            root = fingerprint(authority.root)
            self.check(STAYS_OUT, root not in self.remembered())
            # An agent installs a leaf only if it is valid, and its bundle holds the root.
            if replica.skew <= BACKDATE and any(root in self.cluster.roots_at(p) for p in TENANTS):
                end = min(replica.clock() - BACKDATE + TTL, authority.root.not_valid_after_utc)
                self.leaves[root] = max(end, self.leaves.get(root, end))

    def check_handover(self, old, new):
        cluster = self.cluster
        if not old.signer or new.signer not in new.live or old.signer not in old.live:
            return
        successor = next((r for r in old.successors if r.fingerprint == new.signer.fingerprint), 0)
        if not successor or not new.trusts_any({old.signer.fingerprint}):
            return  # It was replaced, or has expired.
        if cluster.now + 20 * MINUTE >= old.signer.expires - TTL:
            return
        for place in cluster.copies.keys() - cluster.waived:
            self.check(WAITS, successor.fingerprint in cluster.roots_at(place))
        self.check(WAITS, cluster.now - self.reached[successor.fingerprint] >= OVERLAP)

    def remembered(self, place=None):
        """The roots that something in the cluster knows to be compromised."""
        found = self.cluster.compromised().union(*(each.told_of for each in self.replicas))
        for where, item in self.cluster.copies.items():
            for line in KIND.content_of(item).revoked.splitlines():
                root, proof = line.split()
                if proof != "-" or where == place:
                    found.add(root)
        return found


def test_a_backup_that_replaces_a_record_made_since_cuts_no_leaf_short():
    state = Rotations()
    state.install(900 * DAY)
    state.rotate(900 * DAY)
    state.time_passes([OVERLAP])
    backup = state.cluster.record
    state.lose_the_namespace_and_restore(files_back=1, record_back=None)
    state.time_passes([20 * HOUR])
    state.cluster.record = backup
    state.time_passes([MINUTE, 20 * HOUR])
    assert len(state.cluster.journal().live) == 2
    state.time_passes([OVERLAP])
    assert len(state.cluster.journal().live) == 1


def test_a_backup_that_never_saw_a_root_sign_keeps_it_while_its_leaves_are_valid():
    state = Rotations()
    state.install(900 * DAY, stage=1)
    backup = state.cluster.record
    state.time_passes([OVERLAP])
    state.rotate(900 * DAY)
    state.time_passes([OVERLAP])
    state.drop_a_root_that_has_handed_over()
    state.drop_a_root_that_has_handed_over()
    state.old_records = [backup, state.cluster.record]
    state.lose_or_rewind_the_record(back=0, restarts=True)
    assert len(state.cluster.journal().live) == 3


def explore(examples, **options):
    chosen = settings(
        max_examples=examples,
        stateful_step_count=15,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        phases=[Phase.generate],  # Shrinking takes minutes.
        **options,
    )
    run_state_machine_as_test(Rotations, settings=chosen)


@pytest.mark.timeout(120)
def test_trust_holds_whatever_happens():
    explore(2 * settings.default.max_examples)


def trusts_its_own_clock(local, _server):
    return TimeRange(local, local)


def waits_for_no_copy(rotation, *_):
    return (rotation.journal.fingerprints,) * 2


BREAKS = {
    "one clock decides": (clock_check, "agreed_time", trusts_its_own_clock, KEEPS_ROOT),
    "roots retire early": (journal_module, "RETIREMENT_MARGIN", -20 * HOUR, KEEPS_ROOT),
    "old files overwrite copies": (TargetIndex, "_why_ahead", lambda *_: None, KEEPS_ROOT),
    "a lost record ignores copies": (Survey, "holdings", lambda _: Holdings(), KEEPS_ROOT),
    "no copy is waited for": (Rotation, "_progress", waits_for_no_copy, WAITS),
    "no overlap": (RootJournal, "signs_from", lambda _, root: root.published, WAITS),
    "proofs are ignored": (Survey, "revocations", lambda _: {}, STAYS_OUT),
    "replicas remember nothing": (RootJournal, "merge", lambda self, _: self, STAYS_OUT),
}
# For each, the stage to start from and the steps that expose it.
STEPS = {
    "one clock decides": (2, [("step_a_clock", 0, 25 * HOUR, True)]),
    "roots retire early": (2, [("time_passes", [OVERLAP])]),
    "old files overwrite copies": (2, [("lose_the_namespace_and_restore", 1, None)]),
    "a lost record ignores copies": (
        2,
        [("drop_a_root_that_has_handed_over",), ("lose_or_rewind_the_record", None, True)],
    ),
    "no copy is waited for": (
        0,
        [("refuse_writes_or_stop_refusing", "a"), ("rotate", 9 * DAY), ("time_passes", [DAY])],
    ),
    "no overlap": (1, [("time_passes", [HOUR])]),
    "proofs are ignored": (
        0,
        [("replace_compromised", True), ("lose_the_namespace_and_restore", 1, None)],
    ),
    "replicas remember nothing": (
        0,
        [
            ("replace_compromised", False),
            ("apply_a_backup", 1),
            ("lose_or_rewind_the_record", 1, False),
        ],
    ),
}


def replay(stage, steps):
    state = Rotations()
    state.install(900 * DAY, stage)
    for name, *arguments in steps:
        getattr(state, name)(*arguments)


@pytest.mark.parametrize("name", BREAKS)
def test_it_notices_a_broken_rule(monkeypatch, name):
    """With the thorough profile, the random search must find the steps by itself."""
    replay(*STEPS[name])
    *planted, violation = BREAKS[name]
    monkeypatch.setattr(*planted)
    monkeypatch.setattr(Rotations, "promises", [violation])
    with pytest.raises(AssertionError, match=violation):
        replay(*STEPS[name]) if settings.default.derandomize else explore(5000)
