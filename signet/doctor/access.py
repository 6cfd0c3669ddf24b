"""Who holds which rights: the issuer, the allowed accounts, and whoever can ask for any pod."""

import shlex
from collections.abc import Iterable

from signet.agent.requester import AGENT_PERMISSIONS
from signet.doctor.finding import Finding, ok, problem, warning
from signet.doctor.installation import APPLY, Installation
from signet.errors import some
from signet.issuer.permissions import RequiredPermissions
from signet.kube.listing import list_all
from signet.kube.pod_request import POD_REQUESTS
from signet.kube.rbac import is_granted
from signet.kube.resources import CERTIFICATES, RBAC, SIGNERS, Json, Resource
from signet.pki.names import Account
from signet.runtime.tasks import map_concurrently


async def issuer_rights(site: Installation) -> list[Finding]:
    missing = await RequiredPermissions(site.config).missing(site.api, site.account.username)
    findings = []
    if verbs := [right.verb for right in missing if right.resource == SIGNERS]:
        cause = (
            f"the issuer's role lacks {some(verbs)} for its signer name, {site.config.signer_name}"
        )
        findings.append(problem(cause, APPLY))
    if others := [str(right) for right in missing if right.resource != SIGNERS]:
        findings.append(problem(f"the issuer lacks {some(others)}", APPLY))
    return findings or [
        ok(f"the issuer has the rights that it needs for {site.config.signer_name}")
    ]


async def accounts(site: Installation) -> list[Finding]:
    if not site.allowlist:
        return []
    existing = {
        Account(item["metadata"]["namespace"], item["metadata"]["name"])
        for item in await list_all(site.api, Resource("serviceaccounts"))
    }
    allowed = sorted(filter(site.allowlist.allows, existing))

    async def can_ask(account: Account) -> bool:
        return all(
            [await is_granted(site.api, right, account.username) for right in AGENT_PERMISSIONS]
        )

    unable = [name for name, can in (await map_concurrently(can_ask, allowed)).items() if not can]
    findings = [
        warning(
            f"{account} is allowed, but does not exist",
            f"kubectl --namespace {account.namespace} create serviceaccount {account.name}",
        )
        for account in sorted(site.allowlist.accounts - existing)
    ]
    # Without the rights, an account can still use pod certificates; and of a whole namespace,
    # some want no identity.
    named = set() if site.config.pod_certificates else site.allowlist.accounts.intersection(unable)
    findings += [
        problem(
            f"{account} is allowed, but its agent cannot create and get CSRs",
            f"kubectl create clusterrolebinding signet-workload:{account}"
            f" --clusterrole=signet-workload --serviceaccount={account}",
        )
        for account in sorted(named)
    ]
    if others := [str(account) for account in unable if account not in named]:
        findings.append(ok(f"allowed, but without the rights that an agent needs: {some(others)}"))
    return findings or [ok(f"each allowed account exists and may ask ({len(allowed)} in all)")]


async def pod_requesters(site: Installation) -> list[Finding]:
    """The API server checks a pod request against the pod only when a node makes it."""
    if not site.config.pod_certificates:
        return []
    granting = set()
    for plural in ("clusterroles", "roles"):
        for role in await list_all(site.api, Resource(plural, RBAC)):
            if any(map(_creates_pod_requests, role.get("rules") or ())):
                granting.add((role["metadata"].get("namespace"), role["metadata"]["name"]))
    findings: list[Finding] = []
    for plural in ("clusterrolebindings", "rolebindings"):
        for binding in await list_all(site.api, Resource(plural, RBAC)):
            namespace, role = binding["metadata"].get("namespace"), binding["roleRef"]
            if (namespace if role["kind"] == "Role" else None, role["name"]) in granting:
                findings += _holders(plural, binding)
    return findings or [ok("only nodes and system:masters can create pod certificate requests")]


def _creates_pod_requests(rule: Json) -> bool:
    wanted = {"verbs": "create", "apiGroups": CERTIFICATES, "resources": POD_REQUESTS[0].plural}
    return all({value, "*"} & set(rule.get(field, ())) for field, value in wanted.items())


def _holders(plural: str, binding: Json) -> Iterable[Finding]:
    metadata = binding["metadata"]
    names = [
        " ".join((s["kind"], ":".join(filter(None, (s.get("namespace"), s["name"])))))
        for s in binding.get("subjects") or ()
        if (s["kind"], s["name"]) not in (("Group", "system:masters"), ("Group", "system:nodes"))
    ]
    scope = ["--namespace", metadata["namespace"]] if "namespace" in metadata else []
    if names:
        yield warning(
            f"{some(names)} can get a pod certificate for any allowed account"
            + (f" in {scope[1]}" if scope else ""),
            shlex.join(["kubectl", *scope, "edit", f"{plural}/{metadata['name']}"]),
        )
