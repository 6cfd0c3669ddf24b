"""The CA's expiry, the stage of a rotation, and the copies of the bundle that lag."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from signet.ca.history import History
from signet.diagnosis.finding import Finding, not_served, ok, problem, some, span, warning
from signet.diagnosis.installation import ROTATE, Installation
from signet.errors import about
from signet.issuer import copies
from signet.issuer.namespaces import active_name, wanted_among
from signet.issuer.roots import roots_record
from signet.issuer.signer import WARNING_AHEAD
from signet.kube.discovery import first_served
from signet.kube.listing import list_all
from signet.kube.resources import CONFIG_MAPS, NAMESPACES
from signet.pki.authority import short_name
from signet.pki.bundle import BUNDLE_KEY, BUNDLE_NAME, Bundle
from signet.runtime.clock import timestamp


async def roots(site: Installation) -> list[Finding]:
    if not site.publishes:
        return await _from_hand_made_bundle(site)
    record = roots_record(site.api, site.state_namespace)
    stored = await record.read()
    with about(record):
        history = History.from_json(stored.text) if stored else History()
    if not (signer := history.signer):
        return [problem("no issuer has published a root yet", site.logs)]
    lasting = max([signer, *history.successors], key=lambda root: root.expires)
    findings = [_expiry(lasting.name, lasting.expires, site.now), *_stages(site, history)]
    if site.publish_bundle:
        kind = copies.config_maps(site.publish_bundle, site.state_namespace)
        existing = map(active_name, await list_all(site.api, NAMESPACES))
        wanted = wanted_among(existing, site.state_namespace, site.allowlist)
        findings += await _lagging(site, history, kind, wanted)
    if site.pod_certificates:
        if served := await first_served(site.api, copies.TRUST_BUNDLES):
            kind = copies.trust_bundle(served, site.signer_name, site.state_namespace)
            findings += await _lagging(site, history, kind, {None})
        else:
            findings.append(not_served(copies.TRUST_BUNDLES[0]))
    return findings


async def _from_hand_made_bundle(site: Installation) -> list[Finding]:
    """The CA's certificate shares a Secret with its key, so that is not read."""
    if not (item := await site.api.find(CONFIG_MAPS.within(site.namespace).path(BUNDLE_NAME))):
        return [warning("the CA's expiry cannot be seen from here", "signet inspect kustomize/ca")]
    with about(f"ConfigMap {BUNDLE_NAME}"):
        bundle = Bundle.parse(item.get("data", {}).get(BUNDLE_KEY, "").encode())
    newest = max(bundle.roots, key=lambda root: root.not_valid_after_utc)
    findings = [_expiry(short_name(newest), newest.not_valid_after_utc, site.now)]
    if stale := [short_name(root) for root in bundle.out_of_date(site.now) if root != newest]:
        remedy = f"kubectl --namespace {site.namespace} edit configmap {BUNDLE_NAME}"
        findings.append(warning(f"out of date, and best taken out: {some(stale)}", remedy))
    return findings


def _expiry(name: str, expires: datetime, now: datetime) -> Finding:
    if expires < now:
        return problem(f"root {name} expired at {timestamp(expires)}", ROTATE)
    message = f"root {name} is valid for {span(expires - now)} more"
    return warning(message, ROTATE) if expires - now < WARNING_AHEAD else ok(message)


def _stages(site: Installation, history: History) -> Iterable[Finding]:
    for root in history.successors:
        if not (start := history.signs_from(root)):
            yield warning(f"stage 1 of 3: root {root.name} is not yet in every bundle", site.logs)
        elif start + timedelta(minutes=1) < site.now:
            yield problem(
                f"stage 1 of 3: root {root.name} was to sign from {timestamp(start)},"
                " but no issuer has its key, or it expires too soon",
                "kubectl apply -k kustomize",
            )
        else:
            yield ok(
                f"stage 1 of 3: root {root.name} is published, and signs from {timestamp(start)}"
            )
    for root in history.predecessors:
        end = timestamp(history.leaves_at(root))
        yield ok(f"stage 2 of 3: root {root.name} no longer signs, and leaves the bundle at {end}")
    if dropped := [root.name for root in history.roots if root.dropped]:
        yield ok(
            f"stage 3 of 3: dropped for good: {some(dropped)};"
            " `signet rotate --drop` removes any that the CA's files still hold"
        )


async def _lagging(
    site: Installation, history: History, kind: copies.CopyKind, wanted: set[str | None]
) -> list[Finding]:
    items = await list_all(site.api, kind.resource, fieldSelector=f"metadata.name={kind.name}")
    found = {copy.namespace: copy for copy in [kind.parse(item) for item in items]}
    findings, behind = [], []
    for place in wanted | {place for place, copy in found.items() if copy.is_ours}:
        copy = found.get(place)
        if copy and copy.is_anothers(history):
            scope = f"--namespace {place} " if place else ""
            remedy = f"kubectl {scope}delete {kind.resource.plural} {kind.name}"
            where = place or "the cluster"
            cause = f"the bundle in {where} holds other roots, and will miss a rotation"
            findings.append(problem(cause, remedy))
        elif not copy or copy.text != history.bundle:
            behind.append(place or "the cluster")
    if behind:
        findings.append(problem(f"{kind.kind} {kind.name} lags in {some(behind)}", site.logs))
    return findings or [ok(f"every {kind.kind} {kind.name} is current")]
