"""What the issuers are complaining of. Some faults, such as a refused Secret, show nowhere else."""

import json
from contextlib import suppress

import trio

from signet.diagnosis.finding import Finding, problem
from signet.diagnosis.installation import Installation
from signet.kube.api import CALL_SECONDS
from signet.kube.listing import list_all
from signet.kube.resources import Resource
from signet.kube.streams import Lines
from signet.runtime.trouble import REMINDER_SECONDS

_REMEDIES = {
    "CA update refused": "kubectl apply -k kustomize  # with the right files in kustomize/ca",
    "cannot sign": "signet inspect kustomize/ca",
}


async def complaints(site: Installation) -> list[Finding]:
    pods = Resource("pods", namespace=site.namespace)
    labels = site.deployment["spec"]["selector"].get("matchLabels", {})
    selector = ",".join(f"{name}={value}" for name, value in labels.items())
    findings = []
    for pod in await list_all(
        site.api, pods, labelSelector=selector, fieldSelector="status.phase=Running"
    ):
        name = pod["metadata"]["name"]
        standing = await _standing(site, pods.path(name, "log"))
        findings += [problem(f"{name}: {e}: {standing[e]}", _REMEDIES[e]) for e in standing]
    return findings


async def _standing(site: Installation, path: str) -> dict[str, str]:
    """A lasting fault is logged again every minute, until it is logged as recovered."""
    standing, lines = {}, Lines()
    with trio.move_on_after(CALL_SECONDS), site.api.reading():
        async with site.api.stream(
            path, container=site.container, sinceSeconds=2 * REMINDER_SECONDS
        ) as chunks:
            async for chunk in chunks:
                for line in lines.feed(chunk):
                    with suppress(ValueError, LookupError, TypeError):
                        entry = json.loads(line)
                        if entry["event"] in _REMEDIES:
                            standing[entry["event"]] = entry["error"]
                        elif entry["event"] == "recovered":
                            del standing[entry["after"]]
    return standing
