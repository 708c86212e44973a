//! The chart of allowed and refused requests over time.

use super::chart::{Chart, Column, Scale, Share, Tick};
use super::words::{self, DAY, HOUR, MINUTE, SECOND};
use crate::replay::report::Timeline;

const MOST_TICKS: u64 = 8;

pub fn chart(timeline: &Timeline) -> Chart {
    let steps = || timeline.allowed.iter().copied().zip(timeline.denied.iter().copied());
    let busiest = steps().map(|(allowed, denied)| allowed + denied).max().unwrap_or(0);
    let scale = Scale::linear(busiest);
    let columns =
        steps().enumerate().filter(|&(_, step)| step != (0, 0)).map(|(index, (allowed, denied))| {
            let start = words::moment(timeline.start_ms + index as u64 * timeline.step_ms);
            let title =
                format!("{start}: {} allowed, {} refused", words::number(allowed), words::number(denied));
            Column::new(title, index, timeline.allowed.len(), scale.height(denied), scale.height(allowed))
        });
    let description = format!(
        "Requests over time. The busiest {} has {}, and the most refused in one is {}.",
        words::step(timeline.step_ms),
        words::count(busiest, "request"),
        words::number(timeline.denied.iter().max().unwrap_or(&0)),
    );
    Chart {
        description,
        columns: columns.collect(),
        heights: scale.ticks(),
        along: ticks(timeline),
        mark: None,
    }
}

/// Labels at round times.
fn ticks(timeline: &Timeline) -> Vec<Tick> {
    let span = timeline.allowed.len() as u64 * timeline.step_ms;
    let sixtieths = [SECOND, MINUTE].into_iter().flat_map(|unit| [1, 2, 5, 10, 15, 30].map(|n| n * unit));
    let mut round = sixtieths.chain([1, 2, 3, 6, 12].map(|n| n * HOUR));
    let least = span.div_ceil(MOST_TICKS);
    let every = round.find(|&every| every >= least).unwrap_or(least.next_multiple_of(DAY));

    let first = timeline.start_ms.next_multiple_of(every);
    let times =
        (0..=MOST_TICKS).map(|index| first + index * every).filter(|&time| time <= timeline.start_ms + span);
    let tick = |time| {
        let pattern = match every {
            ..MINUTE => "%T",
            _ if span > 300 * DAY => "%b %Y",
            _ if time % DAY == 0 => "%-d %b",
            _ => "%R",
        };
        Tick { at: Share::of(time - timeline.start_ms, span), label: words::utc(time, pattern) }
    };
    times.map(tick).collect()
}
