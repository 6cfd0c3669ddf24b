"""Prometheus metrics. A daemon keeps plain numbers, and they are read when scraped."""

from collections.abc import Callable, Iterable, Mapping

import attrs
import trio
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from signet.http.server import NOT_FOUND, Request, Response, Server
from signet.runtime.address import Address


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"signet_{name}", meaning, value)


def gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    return _labelled(GaugeMetricFamily(f"signet_{name}", meaning, labels=[label]), values)


def counters(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    return _labelled(CounterMetricFamily(f"signet_{name}", meaning, labels=[label]), values)


def _labelled(
    family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[str, float]
) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family


def api_errors(counts: Mapping[str, int]) -> Metric:
    return counters("api_errors", "Failed API calls, by HTTP status (0: no answer)", "code", counts)


@attrs.frozen
class _Collector:
    """Adapts a function that yields metrics to what prometheus_client reads."""

    source: Callable[[], Iterable[Metric]]

    def collect(self) -> Iterable[Metric]:
        return self.source()


async def serve_metrics(
    address: Address,
    source: Callable[[], Iterable[Metric]],
    task_status: trio.TaskStatus[Address] = trio.TASK_STATUS_IGNORED,
) -> None:
    async def answer(request: Request) -> Response:
        if (request.method, request.path) != ("GET", "/metrics"):
            return NOT_FOUND
        return Response(200, generate_latest(_Collector(source)), CONTENT_TYPE_PLAIN_0_0_4)

    await Server(answer).serve(address, "metrics", task_status)
