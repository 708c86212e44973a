//! Making and describing rates and limits.

use crate::{Algorithm, Limit, LimitError, Rate};

/// A limit's rate, or how many requests it allows at once.
pub fn limit_in_words(limit: &Limit) -> String {
    limit.in_words()
}

/// A limit as the command line states it.
pub fn limit_from_parts(
    rate: Rate,
    algorithm: Option<Algorithm>,
    burst: Option<u64>,
    queue: Option<u64>,
) -> Result<Limit, LimitError> {
    Limit::from_parts(rate, algorithm, burst, queue)
}

/// A rate's period as a policy writes it, such as `1min`.
pub fn period_text(rate: Rate) -> String {
    rate.period.to_string()
}

/// A rate with another count.
pub fn with_count(rate: Rate, count: u64) -> Result<Rate, LimitError> {
    Rate::over(count, rate.period)
}

/// The zone in which the windows of a limit in force begin, and the first day of its month. It is `None` if a time
/// zone cannot move the limit.
pub fn calendar_of(limit: &Limit) -> Option<(&'static str, u8)> {
    limit.takes_zone().then(|| (limit.rate.period.zone().name(), limit.rate.period.first_day()))
}
