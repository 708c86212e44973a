//! The edges of a request's end that are the same in every store. `suite/endings.rs` has what a store must do.

mod formulas;
mod lockouts;
mod pauses;
mod policy_errors;
mod refunds;
mod store_faults;
mod tickets;

use ropeline::{Limiter, Permit};

type Fields<'a> = &'a [(&'a str, &'a str)];

const ADA: Fields = &[("user", "ada")];

fn rule(fields: &str) -> String {
    format!("rules: [{{ name: r, key: user, {fields} }}]")
}

fn admit(limiter: &Limiter, request: Fields) -> Permit {
    limiter.request(request).admit().blocking().unwrap()
}

fn serve(limiter: &Limiter, request: Fields, response: Fields) {
    admit(limiter, request).finish(response).blocking().unwrap();
}

/// What Ada has used of each limit.
fn used(limiter: &Limiter) -> Vec<u64> {
    let rules = limiter.request(ADA).usage().blocking().rules;
    rules.iter().flat_map(|rule| &rule.limits).map(|limit| limit.used).collect()
}
