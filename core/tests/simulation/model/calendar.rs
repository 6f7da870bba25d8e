//! Aligned windows, by counting from 1970.

use crate::call::{DAY, Limit, MONTH, WEEK};
use std::ops::Range;

/// 1970 began on a Thursday.
const FIRST_MONDAY: i128 = 4 * DAY;

/// The aligned window that holds `time`.
pub fn window(limit: &Limit, time: i128) -> Range<i128> {
    let offset = limit.zone.map_or(0, |zone| zone.offset);
    let local = time + offset;
    let (start, length) = match limit.period {
        MONTH => month(local),
        WEEK => (local - (local - FIRST_MONDAY) % WEEK, WEEK),
        length => (local - local % length, length),
    };
    start - offset..start - offset + length
}

fn month(time: i128) -> (i128, i128) {
    let mut start = 0;
    for year in 1970.. {
        let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let february = 28 + i128::from(is_leap);
        for days in [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] {
            if time < start + days * DAY {
                return (start, days * DAY);
            }
            start += days * DAY;
        }
    }
    unreachable!("the years go on");
}
