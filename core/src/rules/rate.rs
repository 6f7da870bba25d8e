//! Rates and periods as people write them: `5/second`, `20 / Minute`, `5/15m`, `500/小时`.

use crate::limit::Period;
use crate::number::units;
use crate::time::{self, DAY, HOUR, MILLISECOND, MINUTE, Nanos, SECOND, WEEK};
use crate::{Error, Quoted, Result};

fn unit(word: &str) -> Option<Period> {
    Some(Period::Length(match word.to_ascii_lowercase().as_str() {
        "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" | "毫秒" => MILLISECOND,
        "" | "s" | "sec" | "secs" | "second" | "seconds" | "秒" => SECOND,
        "m" | "min" | "mins" | "minute" | "minutes" | "分" | "分钟" => MINUTE,
        "h" | "hr" | "hrs" | "hour" | "hours" | "小时" => HOUR,
        "d" | "day" | "days" | "天" | "日" => DAY,
        "w" | "wk" | "wks" | "week" | "weeks" | "周" => WEEK,
        "mo" | "mos" | "mon" | "mth" | "month" | "months" | "月" => return Some(Period::Month),
        _ => return None,
    }))
}

fn find_period(text: &str) -> Option<Period> {
    let (number, _) = time::split_number(text.as_bytes());
    let unit = unit(text[number.len()..].trim()).filter(|_| !text.is_empty())?;
    match (number, unit) {
        (b"" | b"1", _) => Some(unit),
        (_, Period::Length(unit)) => time::multiple(number, unit).map(Period::Length),
        (_, Period::Month) => None,
    }
}

pub(super) fn duration(name: &str, text: &str) -> Result<Nanos> {
    match find_period(text) {
        Some(Period::Length(length)) => Ok(length),
        _ => {
            let expected = "a duration from 1ms to 100 years, such as 30s, 15m or 2h";
            Err(Error::argument(name, expected, text.as_bytes()))
        }
    }
}

pub(super) fn rate(text: &str) -> Result<(u64, Period)> {
    let Some((amount, period)) = text.split_once(['/', '／']) else {
        let text = Quoted(text.as_bytes());
        return Err(Error::invalid(format_args!(
            "the rate {text} has no period; write it like 100/minute"
        )));
    };
    let amount = units("a rate's amount", amount.trim().as_bytes(), 0)?;
    let period = period.trim();
    let expected =
        "second, minute, hour, day, week, month, or a duration from 1ms to 100 years such as 15m";
    let found = find_period(period);
    Ok((
        amount,
        found.ok_or_else(|| Error::argument("a rate's period", expected, period.as_bytes()))?,
    ))
}

pub(crate) fn format_period(period: Period) -> String {
    match period {
        Period::Length(length) => time::format_duration(length),
        Period::Month => "1mo".into(),
    }
}
