"""Whether a Git policy is in force, and current."""

from signet.diagnosis.finding import Finding, ok, problem, warning
from signet.diagnosis.installation import APPLY, Installation
from signet.policy.source import Mode


async def policy(site: Installation) -> list[Finding]:
    if not site.policy_record:
        return []
    status = f"signet policy status --state-namespace {site.state_namespace}"
    if not (state := site.policy) or not state.accepted:
        return [problem("no revision has been accepted, so requests stay pending", status)]
    commit = state.accepted.revision.commit[:12]
    findings = [
        ok(f"revision {commit} is in force")
        if state.is_in_force
        else problem(
            f"revision {commit} may no longer be used, so requests stay pending", site.logs
        )
    ]
    if state.mode is Mode.NONE or not state.accepted.revision.signer:
        remedy = f"{APPLY}  # after setting SIGNET_POLICY_REQUIRE=signed-tag"
        findings.append(warning("--policy-require is none: signatures are not checked", remedy))
    if state.refused and state.refused.stands:
        findings.append(problem(f"an update is refused: {state.refused.message}", status))
    return findings
