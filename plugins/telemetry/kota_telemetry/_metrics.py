"""Counts of calls, kept in plain lists so that a call pays next to nothing, and rendered only when scraped."""

import contextlib
import itertools
from bisect import bisect_left
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from time import perf_counter
from typing import TYPE_CHECKING

from kota_core import JSON, Bundle, Call, Caller, Gateway, Handler, HttpRequest, HttpResponse, wire

if TYPE_CHECKING:
    from prometheus_client import Metric

_BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0)
_LABELS = ["source", "method", "outcome"]

Series = dict[tuple[str, str, str], list[float]]
"""By labels: the count in each bucket, and last the sum."""


class Metrics:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._series = Series()
        self._by_user: defaultdict[str, Series] = defaultdict(Series)
        self._in_flight = 0

    @contextlib.asynccontextmanager
    async def counting(self, bundle: Bundle) -> AsyncIterator[None]:
        if self._gateway.process.address != "stdio":  # where nobody could scrape them
            bundle.add_interceptor(self._measure, phase="record", order=30)
        yield

    def forget(self, user: str) -> None:
        self._by_user.pop(user, None)

    async def _measure(self, call: Call, proceed: Handler) -> JSON:
        began, outcome = perf_counter(), "error"
        self._in_flight += 1
        try:
            result = await proceed(call)
            outcome = wire.outcome_of(result)
            return result
        except BaseException as error:
            outcome = wire.outcome_of(error)
            raise
        finally:
            self._in_flight -= 1
            # A client chooses the rest of a method under tasks/, and must not be able to make new series.
            method = "tasks" if call.method.startswith("tasks/") else call.method
            method = "other" if call.entry.kind == "method" else method  # a client may make up any number of them
            key, seconds = (call.entry.source, method, outcome), perf_counter() - began
            _count(self._series, key, seconds)
            if call.caller.user is not None:
                _count(self._by_user[call.caller.user], key, seconds)

    def scrape(self, request: HttpRequest) -> HttpResponse:
        import prometheus_client

        registry = prometheus_client.CollectorRegistry()
        registry.register(_Scrape(self._seen_by(request.caller), self._in_flight))
        prometheus_client.ProcessCollector(registry=registry)
        headers = {"content-type": "text/plain; version=0.0.4; charset=utf-8"}
        return HttpResponse(prometheus_client.generate_latest(registry), headers=headers)

    def _seen_by(self, caller: Caller) -> Series:
        """The sources that a caller may not use count together, as `other`. A user sees only their own calls."""
        counted = dict(self._series if caller.user is None else self._by_user.get(caller.user, {}))
        if caller.permits is None:
            return counted
        usable, series = {tool.source for tool in self._gateway.tools(caller).values()}, Series()
        for (source, method, outcome), counts in counted.items():
            key = source if source in usable else "other", method, outcome
            series[key] = [sum(pair) for pair in zip(series.get(key, [0] * len(counts)), counts, strict=True)]
        return series


def _count(series: Series, key: tuple[str, str, str], seconds: float) -> None:
    counts = series.get(key) or series.setdefault(key, [0] * (len(_BOUNDS) + 2))
    counts[bisect_left(_BOUNDS, seconds)] += 1
    counts[-1] += seconds


class _Scrape:
    def __init__(self, series: Series, in_flight: int) -> None:
        self._series = series
        self._in_flight = in_flight

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

        calls = CounterMetricFamily("kota_calls", "Calls that have ended.", labels=_LABELS)
        durations = HistogramMetricFamily("kota_call_duration_seconds", "How long calls took.", labels=_LABELS)
        for labels, (*counts, total) in self._series.items():
            calls.add_metric(labels, sum(counts))
            buckets = zip([*map(str, _BOUNDS), "+Inf"], itertools.accumulate(counts), strict=True)
            durations.add_metric(labels, list(buckets), total)
        yield from (calls, durations, GaugeMetricFamily("kota_calls_in_flight", "Calls running now.", self._in_flight))
