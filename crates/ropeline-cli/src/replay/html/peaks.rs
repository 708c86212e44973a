//! The chart of how clients' peaks are spread, with the limit marked.

use super::chart::{Chart, Column, Scale, Share, Tick};
use super::words;
use crate::replay::report::{Bin, Peaks};

const MOST_TICKS: usize = 10;

pub fn chart(peaks: &Peaks) -> Chart {
    let bins = &peaks.bins;
    let within = bins.partition_point(|bin| bin.from <= peaks.capacity);
    let scale = Scale::logarithmic(bins.iter().map(|bin| bin.clients).max().unwrap_or(0));
    let columns = bins.iter().enumerate().filter(|(_, bin)| bin.clients > 0).map(|(index, bin)| {
        let title = format!("{} with a peak of {}", words::count(bin.clients, "client"), range(bin));
        let (over, under) = if index < within { (0, bin.clients) } else { (bin.clients, 0) };
        Column::new(title, index, bins.len(), scale.height(over), scale.height(under))
    });
    let along =
        bins.iter().enumerate().step_by(bins.len().div_ceil(MOST_TICKS).max(1)).map(|(index, bin)| Tick {
            at: Share((index as f64 + 0.5) / bins.len() as f64),
            label: words::short(bin.to),
        });
    let label = format!("limit {}", words::short(peaks.capacity));
    Chart {
        description: describe(bins, within),
        columns: columns.collect(),
        heights: scale.ticks(),
        along: along.collect(),
        mark: Some(Tick { at: Share::of(within as u64, bins.len() as u64), label }),
    }
}

fn describe(bins: &[Bin], within: usize) -> String {
    let all: u64 = bins.iter().map(|bin| bin.clients).sum();
    let over: u64 = bins.iter().skip(within).map(|bin| bin.clients).sum();
    let highest = bins.iter().rfind(|bin| bin.clients > 0).map(range).unwrap_or_default();
    match (all, over) {
        (1, 0) => format!("The peak is within the limit, at {highest}."),
        (1, _) => format!("The peak is over the limit, at {highest}."),
        _ => format!(
            "Over the limit: {} of {}. Highest peak: {highest}.",
            words::number(over),
            words::count(all, "client")
        ),
    }
}

fn range(bin: &Bin) -> String {
    if bin.from == bin.to {
        words::number(bin.to)
    } else {
        format!("{} to {}", words::number(bin.from), words::number(bin.to))
    }
}
