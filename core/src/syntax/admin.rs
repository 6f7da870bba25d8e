//! The commands that operators send.

use super::{Args, Words, is, missing};
use crate::number::{MAX_UNITS, integer, thousandths};
use crate::rules::{Scale, metric_value};
use crate::time::{NEVER, Nanos, duration};
use crate::{Error, OverrideAction, Quoted, Result};

fn no_more(mut words: Words) -> Result<()> {
    match words.next() {
        Some(word) => {
            let word = Quoted(word);
            Err(Error::invalid(format_args!(
                "wrong number of arguments: {word} is one too many"
            )))
        }
        None => Ok(()),
    }
}

/// The arguments after the key.
pub fn override_action(args: &Args) -> Result<OverrideAction> {
    let mut words = Words(args);
    let action = match words.required("the action")? {
        word if is(word, "CLEAR") => OverrideAction::Clear,
        word if is(word, "ALLOW") || is(word, "DENY") => {
            let length = match words.required("a duration or FOREVER")? {
                length if is(length, "FOREVER") => NEVER,
                length => duration("an override that is not FOREVER", length)?,
            };
            OverrideAction::Set {
                allows: is(word, "ALLOW"),
                length,
            }
        }
        word => return Err(Error::argument("the action", "DENY, ALLOW or CLEAR", word)),
    };
    no_more(words)?;
    Ok(action)
}

pub struct ScaleCall<'a> {
    pub resource: &'a [u8],
    pub scale: Scale,
    pub length: Nanos,
}

pub fn scale<'a>(args: &Args<'a>) -> Result<ScaleCall<'a>> {
    let mut words = Words(args);
    let (resource, factor) = (words.required("the resource")?, words.required("factor")?);
    let expected = "a number from 0.001 to 1000 with at most three decimal places";
    let scale = thousandths(factor).and_then(Scale::of_thousandths);
    let scale = scale.ok_or_else(|| Error::argument("factor", expected, factor))?;
    let length = duration("duration", words.required("duration")?)?;
    no_more(words)?;
    Ok(ScaleCall {
        resource,
        scale,
        length,
    })
}

pub struct MetricReport<'a> {
    pub resource: &'a [u8],
    pub metrics: Vec<(&'a [u8], f64)>,
}

pub fn report<'a>(args: &Args<'a>) -> Result<MetricReport<'a>> {
    let mut words = Words(args);
    let (resource, mut metrics) = (words.required("the resource")?, Vec::new());
    while let Some(metric) = words.next() {
        let value = metric_value("a metric's value", words.required("a metric's value")?)?;
        metrics.push((metric, value));
    }
    if metrics.is_empty() {
        return Err(missing("a metric"));
    }
    Ok(MetricReport { resource, metrics })
}

pub fn top_count(args: &Args) -> Result<usize> {
    let mut words = Words(args);
    let count = words
        .next()
        .map_or(Ok(10), |word| integer("count", word, 0..=MAX_UNITS as i64))?;
    no_more(words)?;
    Ok(usize::try_from(count).unwrap_or(usize::MAX))
}
