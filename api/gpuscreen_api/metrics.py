"""What the service tells Prometheus. No label holds anything that a client chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from gpuscreen_api.documents import Job

_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1800, 7200)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._requests = self._histogram(
            "request_seconds", "Time to answer requests.", "method", "route", "status"
        )
        self._waits = self._histogram("job_wait_seconds", "Time that jobs were queued.", "kind")
        self._runs = self._histogram("job_run_seconds", "Time that jobs ran.", "kind")
        self._ended = Counter(
            "gpuscreen_jobs_total",
            "Jobs that have ended.",
            ["kind", "status", "reason"],
            registry=self.registry,
        )

    def _histogram(self, name: str, about: str, *labels: str) -> Histogram:
        return Histogram(
            f"gpuscreen_{name}", about, labels, registry=self.registry, buckets=_SECONDS
        )

    def gauge(self, name: str, about: str, *labels: str) -> Gauge:
        return Gauge(f"gpuscreen_{name}", about, labels, registry=self.registry)

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).observe(seconds)

    def count_job(self, job: Job) -> None:
        self._ended.labels(job.kind, job.status, job.error.code if job.error else "").inc()
        if job.started and job.finished:
            self._waits.labels(job.kind).observe((job.started - job.created).total_seconds())
            self._runs.labels(job.kind).observe((job.finished - job.started).total_seconds())
