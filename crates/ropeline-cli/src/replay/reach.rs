//! Whom the policy as a whole refuses. A rule's own verdicts miss the clients that another rule turned away,
//! and a counter for everyone has no clients of its own at all.

use foldhash::HashSet;
use ropeline::unstable::OfRule;
use ropeline::{Outcome, Verdict};

/// What is kept of a rule's verdict until the request's decision is known.
#[derive(Clone, Copy)]
pub struct Met {
    pub rule: usize,
    pub client: u128,
    pub had_room: bool,
    is_shadow: bool,
}

impl Met {
    #[inline]
    pub fn of(verdict: &Verdict<'_>) -> Self {
        let had_room = verdict.outcome() == Outcome::Allowed;
        Self {
            rule: verdict.rule_position(),
            client: verdict.key_digest(),
            had_room,
            is_shadow: verdict.is_shadow(),
        }
    }

    #[inline]
    pub fn refuses(&self) -> bool {
        !self.had_room && !self.is_shadow
    }
}

/// The refused requests among those that met one rule, whichever rule refused them.
#[derive(Default, Clone)]
pub struct Reach {
    pub requests: u64,
    /// Those whom the rule itself refused are known elsewhere. Leaving them out keeps the usual refusal cheap.
    refused_by_others: HashSet<u128>,
}

impl Reach {
    /// Takes in a request that the policy refused.
    #[inline]
    pub fn add(&mut self, met: &Met) {
        self.requests += 1;
        if !met.refuses() {
            self.refused_by_others.insert(met.client);
        }
    }

    /// `own` is how many clients the rule itself refused, and `is_own` recognises them.
    pub fn clients(&self, own: usize, is_own: impl Fn(&u128) -> bool) -> u64 {
        (own + self.refused_by_others.iter().filter(|client| !is_own(client)).count()) as u64
    }
}
