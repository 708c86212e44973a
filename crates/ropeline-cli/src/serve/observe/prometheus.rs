//! `/metrics`, in Prometheus's text format. `docs/reference/monitoring.md` lists the same metrics.

use std::fmt;

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, prometheus_text},
    metrics::MetricType,
    registry::Registry,
};
use ropeline::{
    RedisStore,
    unstable::{FailureCause, LookupStatus, exceptions::Exceptions, is_healthy, lookup_statuses},
};

use super::{
    Observer, UpstreamError,
    histogram::Histogram,
    tally::{REASONS, Rule, RuleCounts, Tally},
};
use crate::serve::{
    process::reload::{CurrentPolicy, ReloadStatus},
    state::{SaveStatus, Saver},
    store::Stores,
};

impl Observer {
    pub fn prometheus(&self, current: &CurrentPolicy, stores: &Stores) -> String {
        let total = self.total();
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Scrape {
            rules: total.rules(current.limiter().policy()),
            total,
            lookups: lookup_statuses(&current.limiter()),
            exceptions: Exceptions::of(&current.limiter()).map_or(0, Exceptions::count),
            stores: stores.clone(),
            reloads: current.status(),
            lost_log_lines: self.lost_log_lines.dropped_lines() as u64,
        }));
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut text, &registry);
        text
    }
}

struct Scrape {
    total: Tally,
    rules: Vec<Rule>,
    lookups: Vec<(String, LookupStatus)>,
    exceptions: usize,
    stores: Stores,
    reloads: ReloadStatus,
    lost_log_lines: u64,
}

impl fmt::Debug for Scrape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Scrape").finish_non_exhaustive()
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let page = &mut Page(encoder);
        self.decisions(page)?;
        self.stores(page)?;
        self.saves(page)?;
        super::lookups::encode(page, &self.lookups)?;
        super::capacity::encode(page)?;
        self.server(page)
    }
}

impl Scrape {
    fn decisions(&self, page: &mut Page<'_>) -> fmt::Result {
        let total = &self.total;
        let requests = total.requests.each().map(|(outcome, count)| ([("outcome", outcome)], count));
        page.counters("ropeline_requests", "Requests decided, by outcome.", requests)?;
        page.counter("ropeline_unmatched_requests", "Requests that met no rule.", total.unmatched)?;
        page.counter("ropeline_blocked_requests", "Requests that an exception blocked.", total.blocked)?;
        page.gauge("ropeline_exceptions", "Exceptions in force.", self.exceptions as u64)?;
        page.counter(
            "ropeline_degraded_requests",
            "Requests decided without the store or a table.",
            total.degraded(),
        )?;
        let causes = FailureCause::ALL
            .map(|cause| [("cause", cause.as_str())])
            .into_iter()
            .zip(total.degraded_by_cause);
        page.counters("ropeline_degraded_causes", "Requests decided without the store, by cause.", causes)?;

        let decisions = self.rules.iter().flat_map(|rule| {
            let outcomes = rule.counts.decisions.each();
            outcomes.map(|(outcome, count)| ([("rule", &*rule.name), ("outcome", outcome)], count))
        });
        page.counters("ropeline_decisions", "Requests that a rule passed or refused.", decisions)?;
        let limited = self.rules.iter().flat_map(|rule| {
            let labels = REASONS.map(|reason| [("rule", &*rule.name), ("reason", reason.as_str())]);
            labels.into_iter().zip(rule.counts.limited)
        });
        page.counters("ropeline_limited", "Requests that a rule had no room for, by reason.", limited)?;
        let by_rule = |count: fn(&RuleCounts) -> u64| {
            self.rules.iter().map(move |rule| ([("rule", &*rule.name)], count(&rule.counts)))
        };
        let (shadow, degraded) = (by_rule(|rule| rule.shadow_refusals), by_rule(|rule| rule.degraded));
        page.counters("ropeline_shadow_refusals", "Requests that a shadow rule would have refused.", shadow)?;
        page.counters("ropeline_degraded_decisions", "Requests left to a rule's on_store_error.", degraded)?;

        page.histogram("ropeline_decision_duration_seconds", "Time to decide.", &total.decision_time)?;
        page.histogram("ropeline_delay_seconds", "Waits that leaky buckets imposed.", &total.delay)
    }

    fn stores(&self, page: &mut Page<'_>) -> fmt::Result {
        let (memory, redis) = (&self.stores.memory, self.stores.redis.as_ref());
        let is_up = redis.is_none_or(is_healthy);
        let errors = redis.map_or(0, RedisStore::errors);
        let unacknowledged = redis.map_or(0, RedisStore::unacknowledged_units);
        page.gauge("ropeline_store_up", "Whether the store answers every call.", is_up.into())?;
        page.counter("ropeline_store_errors", "Calls to Redis that failed.", errors)?;
        page.histogram("ropeline_store_duration_seconds", "Waits for Redis.", &self.total.store_time)?;
        page.gauge(
            "ropeline_sync_unacknowledged_units",
            "Usage that Redis has yet to confirm.",
            unacknowledged,
        )?;
        page.gauge("ropeline_live_counters", "Counters in this process.", memory.counters() as u64)?;
        page.gauge("ropeline_memory_bytes", "Memory taken by counters.", memory.bytes() as u64)?;
        page.counter("ropeline_evictions", "Counters in use dropped for lack of memory.", memory.evictions())
    }

    fn saves(&self, page: &mut Page<'_>) -> fmt::Result {
        let status = self.stores.saver.as_ref().map_or_else(SaveStatus::default, Saver::status);
        let saves = [([("result", "saved")], status.succeeded), ([("result", "failed")], status.failed)];
        page.counters("ropeline_state_saves", "Saves of the counters to --state-dir.", saves)?;
        page.gauge(
            "ropeline_state_lag_seconds",
            "The most usage that a crash would lose.",
            status.lag().as_secs(),
        )?;
        page.gauge("ropeline_state_file_bytes", "The size of the saved counters.", status.file_bytes)
    }

    fn server(&self, page: &mut Page<'_>) -> fmt::Result {
        let status = &self.reloads;
        let reloads = [([("result", "applied")], status.succeeded), ([("result", "failed")], status.failed)];
        page.counters("ropeline_reloads", "Reloads of the policy file.", reloads)?;
        let is_stale = status.error.is_some();
        page.gauge("ropeline_policy_stale", "Whether the policy file failed to load.", is_stale.into())?;
        let errors = UpstreamError::counts().map(|(kind, count)| ([("kind", kind)], count));
        page.counters("ropeline_upstream_errors", "Requests that the upstream failed to answer.", errors)?;
        page.counter(
            "ropeline_log_lines_lost",
            "Lines dropped while stderr was blocked.",
            self.lost_log_lines,
        )?;
        let version = [("version", env!("CARGO_PKG_VERSION"))];
        let mut info =
            page.0.encode_descriptor("ropeline_build_info", "The version.", None, MetricType::Gauge)?;
        info.encode_family(&version)?.encode_gauge(&1_i64)
    }
}

/// The encoder adds `_total` to a counter's name.
pub(super) struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn counter(&mut self, name: &str, help: &str, count: u64) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        metric.encode_counter::<NoLabelSet, _, u64>(&count, None)
    }

    pub(super) fn counters<'l, const LABELS: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = ([(&'l str, &'l str); LABELS], u64)>,
    ) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        series.into_iter().try_for_each(|(labels, count)| {
            metric.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&count, None)
        })
    }

    pub(super) fn gauges<'l>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = ([(&'l str, &'l str); 1], u64)>,
    ) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        series.into_iter().try_for_each(|(labels, value)| {
            metric.encode_family(&labels)?.encode_gauge(&i64::try_from(value).unwrap_or(i64::MAX))
        })
    }

    pub(super) fn gauge(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        let value = i64::try_from(value).unwrap_or(i64::MAX);
        self.0.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
    }

    fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) -> fmt::Result {
        let buckets = histogram.buckets();
        let count = buckets.iter().map(|&(_, count)| count).sum();
        let mut metric = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        metric.encode_histogram::<NoLabelSet>(histogram.total_seconds(), count, &buckets, None)
    }
}
