//! One pass over the requests, feeding only the measurements that the output needs.

use ropeline::unstable::{ClaimExt, OfRule, show_key_masking};
use ropeline::{Decision, Policy};

use super::compare::Contest;
use super::demand::Demand;
use super::engine::{Ask, Engine};
use super::input::{InputArgs, Request, Summary};
use super::outline::{self, LimitOutline, RuleOutline};
use super::reach::Met;
use super::report::{LimitName, Report};
use super::secrets::Secrets;
use super::tally::{Place, RuleTally};
use super::timeline::Steps;
use super::{OutputArgs, peaks};

pub struct Simulation<'a> {
    policy: &'a Policy,
    secrets: Secrets,
    engine: Engine,
    rules: Vec<RuleTally>,
    steps: Steps,
    delayed: u64,
    contest: Option<Contest>,
    demand: Option<Demand>,
    outlines: Vec<RuleOutline>,
    has_slots: bool,
    has_several_logs: bool,
    charts_units: bool,
    /// These two are about the current request, and are kept to save allocating them.
    met: Vec<Met>,
    asks: Vec<Ask>,
}

impl<'a> Simulation<'a> {
    pub fn new(policy: &'a Policy, input: &InputArgs, output: &OutputArgs) -> anyhow::Result<Self> {
        let page = output.html.is_some();
        let outlines = outline::rules(policy);
        Ok(Self {
            policy,
            secrets: Secrets::new(input),
            engine: Engine::new(policy),
            rules: outlines.iter().map(|_| RuleTally::default()).collect(),
            steps: Steps::new(outlines.len()),
            delayed: 0,
            contest: (page || output.compare).then(|| Contest::new(policy)).transpose()?,
            demand: (page || output.suggest).then(|| Demand::new(policy)),
            has_slots: outlines.iter().any(|rule| rule.has_slots),
            has_several_logs: input.logs.len() > 1,
            charts_units: page,
            outlines,
            met: Vec::new(),
            asks: Vec::new(),
        })
    }

    #[inline]
    pub fn decide(&mut self, request: &Request<'_>) -> Decision {
        self.met.clear();
        let decision = self.engine.check(request.time, request, request.cost, |verdict| {
            let rule = verdict.rule_position();
            self.met.push(Met::of(&verdict));
            self.rules[rule].add(&verdict, || {
                let key = show_key_masking(self.engine.limiter(), rule, request, |one| {
                    self.secrets.cover(one, request)
                });
                let log = self.has_several_logs.then_some(request.file + 1);
                (key.unwrap_or_default(), Place { log, line: request.line })
            });
        });
        self.steps.add(decision.time_ms(), decision.is_allowed());
        self.delayed += u64::from(!decision.delay().is_zero());
        for met in &self.met {
            if !met.had_room {
                self.steps.add_refusal(met.rule);
            }
            if !decision.is_allowed() {
                self.rules[met.rule].reach.add(met);
            }
        }
        if self.has_slots || self.contest.is_some() || self.demand.is_some() {
            self.study(request, &decision);
        }
        decision
    }

    fn study(&mut self, request: &Request<'_>, decision: &Decision) {
        let now = self.engine.now();
        let end = if self.has_slots { self.engine.end_of(request, decision) } else { now };
        for met in self.met.iter().filter(|met| self.outlines[met.rule].has_slots) {
            self.rules[met.rule].add_in_flight(met.client, now, end);
        }
        if self.contest.is_none() && self.demand.is_none() {
            return;
        }
        self.engine.asks(request, request.cost, &mut self.asks);
        if let Some(contest) = &mut self.contest {
            contest.add(request, now, decision, &self.met, &self.asks);
        }
        if let Some(demand) = &mut self.demand {
            demand.add(now, end, &self.asks);
        }
        for met in self.met.iter().filter(|met| self.charts_units && self.outlines[met.rule].has_unit) {
            // All the rates of a rule are asked for the same amount.
            let mut claims = self.asks.iter().map(|ask| &ask.claim);
            if let Some(claim) =
                claims.find(|claim| claim.rule_position() == met.rule && claim.is_on_a_rate())
            {
                self.steps.add_units(met.rule, claim.cost(), decision.is_allowed());
            }
        }
    }

    pub fn finish(self, input: Summary, output: &OutputArgs) -> Report {
        let (rules, limits) = (self.outlines, outline::limits(self.policy));
        let name = |outline: &LimitOutline| LimitName {
            rule: rules[outline.rule].name.clone(),
            in_override: outline.in_override.map(|index| index + 1),
            limit: outline.limit.to_string(),
        };
        let rates = limits.iter().enumerate().filter(|(_, limit)| limit.is_rate());
        let rates = rates.map(|(index, limit)| (index, name(limit)));
        let Summary { files, skipped, first_skipped, late, warnings } = input;
        let mut report = Report {
            files,
            skipped,
            first_skipped,
            late,
            warnings,
            delayed: self.delayed,
            comparison: self.contest.map(|contest| contest.finish(rates.collect())),
            ..Report::default()
        };
        let lockouts = self.engine.finish();
        for (position, (tally, outline)) in self.rules.into_iter().zip(&rules).enumerate() {
            let mut rule = tally.finish(outline);
            rule.lockouts = outline.lockout.map(|_| lockouts.of_rule(position));
            if rule.requests == 0 {
                report.warnings.push(format!(
                    "the rule `{}` met no request, so this replay says nothing about it; check that its `match` and \
                     `key` fit what the log holds",
                    rule.name
                ));
            }
            report.rules.push(rule);
        }
        self.steps.finish(&mut report);
        for (index, outline) in limits.iter().enumerate() {
            let of = name(outline);
            let source = of.in_override.map_or(String::new(), |number| format!(" (override {number})"));
            report.rules[outline.rule].limits.push(format!("{}{source}", of.limit));

            let peaks = self.demand.as_ref().map_or(Vec::new(), |demand| demand.peaks(index));
            if output.suggest && !peaks.is_empty() {
                report.suggestions.push(peaks::suggestion(
                    of.clone(),
                    &rules[outline.rule],
                    &outline.limit,
                    &peaks,
                ));
            }
            if output.html.is_some() && !peaks.is_empty() {
                let unit = if outline.is_rate() { &rules[outline.rule].unit } else { "requests in flight" };
                report.peaks.push(peaks::histogram(of, unit, &outline.limit, &peaks));
            }
        }
        report
    }
}
