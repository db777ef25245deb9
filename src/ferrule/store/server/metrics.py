"""What /metrics shows to Prometheus."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector

from ferrule.store.server.cache import Cache

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
PREFIX = "ferrule_cache_"
COUNTERS = {
    "hits": "Reads that found their entry",
    "misses": "Reads that did not",
    "rebuilt": "Hits that were rebuilt from packs, and not served from memory",
    "damaged": "Misses that were due to damage",
    "evicted": "Entries that were removed for their age or to make room",
    "received bytes": "Bytes of entries that were accepted",
    "sent bytes": "Bytes of entries that were served",
    "upkeep failures": "Times that packing, evicting or following the bucket failed",
}


class Metrics(Collector):
    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.requests: Counter[tuple[str, int]] = Counter()
        self.seconds: dict[tuple[str, int], float] = {}
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def note(self, method: str, status: int, seconds: float) -> None:
        self.requests[method, status] += 1
        self.seconds[method, status] = self.seconds.get((method, status), 0) + seconds

    def text(self) -> bytes:
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        cache, backlog = self.cache, self.cache.backlog
        requests = SummaryMetricFamily(PREFIX + "request_seconds", "Requests and their time", labels=["method", "code"])
        for (method, status), seconds in dict(self.seconds).items():
            requests.add_metric([method, str(status)], self.requests[method, status], seconds)
        yield requests
        for name, meaning in COUNTERS.items():
            yield CounterMetricFamily(PREFIX + name.replace(" ", "_"), meaning, cache.counts[name])
        yield CounterMetricFamily(PREFIX + "commits", "Syncs of the journal", backlog.commits if backlog else 0)
        yield GaugeMetricFamily(PREFIX + "backlog_bytes", "Bytes not yet packed", backlog.size if backlog else 0)
        yield GaugeMetricFamily(PREFIX + "entries", "Entries in packs", cache.store.index.key_count())
        yield GaugeMetricFamily(PREFIX + "stored_bytes", "The size of the store", cache.store.size())
