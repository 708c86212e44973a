//! `GET /v1/status`: the data that the dashboard shows. Its fields exist only for that page, and may change
//! with it.
//!
//! The page asks each second, so the answer has only the rules in view, and is made off the threads that decide.

use std::{
    cmp::Reverse,
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
    time::Instant,
};

use bytes::Bytes;
use http::{Response, StatusCode};
use ropeline::unstable::{http::json_response, redis_fault};
use serde_json::{Value, json};

use super::catalogue::Catalogue;
use crate::policy::RuleSummary;
use crate::serve::admin::Admin;
use crate::serve::endpoint::problem::Problem;
use crate::serve::observe::{Activity, RuleActivity};
use crate::serve::store::Stores;

const RULES_AT_FIRST: usize = 10;
const MAX_RULES: usize = 200;

/// A random id by which the page detects a restart, and the starting point of a monotonic clock.
static RUN: LazyLock<(u32, Instant)> =
    LazyLock::new(|| (RandomState::new().hash_one(()) as u32, Instant::now()));

/// What the page has in view, from the query.
#[derive(Default)]
struct Wanted {
    /// `find=TEXT`: only the rules whose description holds this text, which is kept in lower case.
    text: String,
    /// `refusing`: only the rules that have refused lately.
    only_refusing: bool,
    /// `more`: up to [`MAX_RULES`] rules.
    more: bool,
    /// `form`: also the fields of every rule, for the look-up. The page asks once for each policy.
    form: bool,
}

pub async fn status(admin: &Admin, query: Option<&str>) -> Result<Response<Bytes>, Problem> {
    let wanted = Wanted::parse(query.unwrap_or_default());
    let (observer, current) = (Arc::clone(&admin.observer), Arc::clone(&admin.current));
    let (cache, stores) = (Arc::clone(&admin.catalogue), admin.stores.clone());
    let answer = tokio::task::spawn_blocking(move || {
        let (catalogue, (run, zero)) = (cache.of(&current), *RUN);
        let mut activity = observer.activity(&catalogue.policy);
        let any_refusing =
            |shadow| activity.rules.iter().any(|rule| rule.shadow == shadow && rule.refused_lately);
        let refusing = json!({ "enforced": any_refusing(false), "shadow": any_refusing(true) });
        let (positions, found) = wanted.choose(&catalogue, &mut activity);
        let status = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "run": run,
            "clock_ms": zero.elapsed().as_millis() as u64,
            "activity": activity,
            "refusing": refusing,
            "rules": positions.iter().map(|&position| &catalogue.rules[position]).collect::<Vec<_>>(),
            "policy": {
                "generation": catalogue.generation,
                "rules": catalogue.rules.len(),
                "rules_found": found,
                "has_shadow": catalogue.rules.iter().any(|rule| rule.shadow),
                "in_an_outage": catalogue.in_an_outage,
            },
            "form": wanted.form.then(|| catalogue.rules.iter().map(RuleSummary::form).collect::<Vec<_>>()),
            "reload": current.status(),
            "store": store(&stores),
        });
        json_response(StatusCode::OK, &status)
    });
    answer.await.map_err(|_| Problem::Stopping)
}

impl Wanted {
    fn parse(query: &str) -> Self {
        let mut wanted = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*name {
                "find" => wanted.text = value.to_lowercase(),
                "refusing" => wanted.only_refusing = true,
                "more" => wanted.more = true,
                "form" => wanted.form = true,
                _ => {}
            }
        }
        wanted
    }

    /// Leaves only the rules in view in `activity`. Returns their positions, and how many rules pass the filters.
    /// The list keeps the file's order, but its places go to the rules that refuse, then to those that were met.
    fn choose(&self, catalogue: &Catalogue, activity: &mut Activity) -> (Vec<usize>, usize) {
        let passes = |(_, (rule, seen)): &(usize, (&RuleSummary, &RuleActivity))| {
            (seen.refused_lately || !self.only_refusing) && rule.mentions(&self.text)
        };
        let found = catalogue.rules.iter().zip(&activity.rules).enumerate().filter(passes);
        let mut positions: Vec<_> = found.map(|(position, _)| position).collect();
        let found = positions.len();
        positions
            .sort_by_key(|&at| Reverse((activity.rules[at].refused_lately, activity.rules[at].allowed > 0)));
        positions.truncate(if self.more { MAX_RULES } else { RULES_AT_FIRST });
        positions.sort_unstable();
        activity.rules = positions.iter().map(|&position| activity.rules[position].clone()).collect();
        (positions, found)
    }
}

fn store(Stores { memory, redis, .. }: &Stores) -> Value {
    let redis = redis.as_ref().map(|redis| {
        let fault = redis_fault(redis).map(
            |(reason, is_unreachable)| json!({ "reason": reason.to_string(), "unreachable": is_unreachable }),
        );
        json!({
            "url": redis.to_string(),
            "up": redis.is_up(),
            "healthy": ropeline::unstable::is_healthy(redis),
            "fault": fault,
            "errors": redis.errors(),
            "unacknowledged_units": redis.unacknowledged_units(),
        })
    });
    json!({ "redis": redis, "counters": memory.counters(), "bytes": memory.bytes(), "evictions": memory.evictions() })
}
