//! A rate shows as text that reads the same, and its limit admits no more than its count.

use ropeline::{Limit, Rate};

use crate::setting::at_noon;

pub fn run(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (Ok(rate), Ok(limit)) = (text.parse::<Rate>(), text.parse::<Limit>()) else { return };
    assert_eq!(rate.to_string().parse(), Ok(rate));
    let limiter = at_noon(limit).build();
    assert_eq!(limiter.check_with_cost("ada", rate.count()).is_allowed(), rate.count() > 0);
    assert!(!limiter.check("ada").is_allowed());
}
