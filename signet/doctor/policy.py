"""Whether a Git policy is in force, and current."""

from signet.doctor.finding import Finding, ok, problem, warning
from signet.doctor.installation import APPLY, Installation
from signet.policy.state import IGNORED_TAG_REMEDY, NOTHING_YET, State
from signet.policy_sync.source import Mode
from signet.runtime import clock


async def policy(site: Installation) -> list[Finding]:
    if not site.config.synced_policy:
        return []
    state = site.policy or NOTHING_YET
    status = f"signet policy status --state-namespace {site.config.state_namespace}"
    findings = [problem(cause, status) for cause in _why_not_current(state)]
    if not state.accepted:
        remedy = status if site.policy else site.logs
        return [
            problem("no revision has been accepted, so requests stay pending", remedy),
            *findings,
        ]
    commit = state.accepted.revision.commit[:12]
    if not state.is_in_force:
        cause = f"revision {commit} may no longer be used, so requests stay pending"
        findings.insert(0, problem(cause, site.logs))
    elif not findings:
        findings.append(ok(f"revision {commit} is in force"))
    if state.mode is Mode.NONE or not state.accepted.revision.signer:
        remedy = f"{APPLY}  # after setting SIGNET_POLICY_REQUIRE=signed-tag"
        findings.append(warning("--policy-require is none: signatures are not checked", remedy))
    return findings


def _why_not_current(state: State) -> list[str]:
    causes = []
    if failure := state.failure:
        since = clock.timestamp(failure.since)
        causes.append(f"no release can take effect since {since}: {failure.message}")
    if state.standing_refusal:
        causes.append(f"an update is refused: {state.standing_refusal}")
    for tag, why in state.ignored_tags.items():
        causes.append(f"the tag {tag} is ignored: it {why}; {IGNORED_TAG_REMEDY}")
    return causes
