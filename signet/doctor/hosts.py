"""Whether enrolled hosts can renew their certificates and follow a rotation."""

from signet.doctor.finding import Finding, ok, problem, warning
from signet.doctor.installation import Installation
from signet.errors import some
from signet.host.operator.access import missing_access
from signet.host.operator.tokens import enrolled
from signet.kube.client import ApiError
from signet.pki.bundle import BUNDLE_NAME


async def hosts(site: Installation) -> list[Finding]:
    if site.config.publish_bundle != BUNDLE_NAME or not site.allowlist:
        return []  # No host can be enrolled.
    try:
        tokens = await enrolled(site.api)
    except ApiError as error:
        if error.status != 403:
            raise
        cause = "not checked, since you may not list their Secrets"
        return [warning(cause, "signet host list  # as someone who may")]
    # Any other is of another installation, or a Secret that a tenant has labelled as a host's.
    ours = [token for token in tokens if token.account and site.allowlist.allows(token.account)]
    if not ours:
        return []
    findings = []
    for account, missing in (
        await missing_access(site.api, ours, site.config.state_namespace)
    ).items():
        names = some([token.name for token in ours if token.account == account])
        level = problem if missing.is_failing else warning
        findings.append(level(f"{names} ({account}) {missing.consequence}", missing.remedy))
    return findings or [ok(f"each enrolled host has the rights that it needs ({len(ours)} in all)")]
