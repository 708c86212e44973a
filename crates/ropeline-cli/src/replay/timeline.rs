//! Requests over time, in steps that lengthen as the log goes on so that their number stays bounded.

use super::report::{Report, Timeline};

const MOST_STEPS: u64 = 240;
const SHORTEST_STEP_MS: u64 = 100;
/// From 100 ms to a day by round lengths, each a multiple of the last. After that, steps double.
const GROWTH: [u64; 14] = [5, 2, 5, 2, 3, 2, 5, 2, 3, 2, 3, 2, 2, 2];

#[derive(Default)]
pub struct Steps {
    timeline: Timeline,
    times_grown: usize,
    first_ms: u64,
    last_ms: u64,
    last_step_ends_ms: u64,
}

impl Steps {
    /// Times never fall.
    #[inline]
    pub fn add(&mut self, time_ms: u64, allowed: bool) {
        if time_ms >= self.last_step_ends_ms {
            self.reach(time_ms);
        }
        self.last_ms = time_ms;
        let counts = if allowed { &mut self.timeline.allowed } else { &mut self.timeline.denied };
        if let Some(count) = counts.last_mut() {
            *count += 1;
        }
    }

    fn reach(&mut self, time_ms: u64) {
        let timeline = &mut self.timeline;
        if timeline.allowed.is_empty() {
            self.first_ms = time_ms;
            (timeline.start_ms, timeline.step_ms) = (time_ms - time_ms % SHORTEST_STEP_MS, SHORTEST_STEP_MS);
        }
        while (time_ms - timeline.start_ms) / timeline.step_ms >= MOST_STEPS {
            *timeline = merged(timeline, GROWTH.get(self.times_grown).copied().unwrap_or(2));
            self.times_grown += 1;
        }
        let steps = (time_ms - timeline.start_ms) / timeline.step_ms + 1;
        timeline.allowed.resize(steps as usize, 0);
        timeline.denied.resize(steps as usize, 0);
        self.last_step_ends_ms = timeline.start_ms + steps * timeline.step_ms;
    }

    /// Fills in the timeline, and the totals that follow from it.
    pub fn finish(self, report: &mut Report) {
        report.allowed = self.timeline.allowed.iter().sum();
        report.denied = self.timeline.denied.iter().sum();
        report.requests = report.allowed + report.denied;
        (report.start_ms, report.end_ms, report.timeline) = (self.first_ms, self.last_ms, self.timeline);
    }
}

fn merged(timeline: &Timeline, factor: u64) -> Timeline {
    let step_ms = timeline.step_ms * factor;
    let start_ms = timeline.start_ms - timeline.start_ms % step_ms;
    let lead = vec![0; ((timeline.start_ms - start_ms) / timeline.step_ms) as usize];
    let merge = |counts: &[u64]| {
        [&lead, counts].concat().chunks(factor as usize).map(|few| few.iter().sum()).collect()
    };
    Timeline { start_ms, step_ms, allowed: merge(&timeline.allowed), denied: merge(&timeline.denied) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_request_stays_in_its_own_step_however_long_the_log() {
        let times = (0..3_000u64).map(|index| 1_767_268_855_123 + index.pow(3));
        let (mut steps, mut report) = (Steps::default(), Report::default());
        times.clone().for_each(|time| steps.add(time, true));
        steps.finish(&mut report);

        let Timeline { start_ms, step_ms, allowed, .. } = report.timeline;
        let mut expected = vec![0; allowed.len()];
        times.for_each(|time| expected[((time - start_ms) / step_ms) as usize] += 1);
        assert_eq!((allowed.len(), step_ms, start_ms % step_ms), (157, 2 * 86_400_000, 0));
        assert_eq!(allowed, expected);
    }
}
