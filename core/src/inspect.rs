//! `CL.INSPECT`: what a key holds, in words.

use crate::algorithms::{Algorithm, Usage};
use crate::limit::Period;
use crate::lock::{Locks, Term};
use crate::rules::format_period;
use crate::subject::{Field, FieldName, Subject};
use crate::time::{MILLISECOND, Nanos, wait_in};
use crate::value::Value;
use crate::{Content, Key, Report, Result};
use std::collections::BTreeMap;

pub fn inspect(key: &impl Key, now: Nanos) -> Result<Report> {
    match key.content() {
        Content::Missing => Ok(Report::Nil),
        Content::Hash { .. } => inspect_subject(key, now),
        _ => {
            let value = Value::of(key, now)?;
            let name = value.algorithm()?.map(|algorithm| algorithm.name);
            let usage = usage_entries(name, &value.usage(now)?);
            let penalty = ("penalty_ms", time_left(&value.locks.penalty, now));
            let locks = override_entries(&value.locks, now)
                .into_iter()
                .chain([penalty]);
            Ok(Report::map(usage.into_iter().chain(locks)))
        }
    }
}

fn inspect_subject(key: &impl Key, now: Nanos) -> Result<Report> {
    let subject = Subject::load(key, now)?;
    let mut dimensions = BTreeMap::new();
    subject.scan(usize::MAX, |name, value| {
        dimensions.insert(name.to_vec(), inspect_dimension(name, value, now));
    });
    let dimensions = Report::List(dimensions.into_values().collect::<Result<_>>()?);
    let entries = [("algorithm", "rules".into())].into_iter();
    let entries = entries.chain(override_entries(&subject.locks, now));
    Ok(Report::map(entries.chain([("dimensions", dimensions)])))
}

fn inspect_dimension(name: &[u8], value: &[u8], now: Nanos) -> Result<Report> {
    let (name, field) = (FieldName::read(name)?, Field::read(value, now)?);
    let mut limits = Vec::new();
    for record in field.records() {
        let algorithm = Algorithm::tagged(record.id.tag)?;
        let usage = usage_entries(Some(algorithm.name), &(algorithm.usage)(record.body, now)?);
        let period: Period = record.id.period();
        limits.push(Report::map(
            usage
                .into_iter()
                .chain([("period", format_period(period).into())]),
        ));
    }
    Ok(Report::map([
        ("resource", Report::Text(name.resource.into())),
        ("dimension", Report::Text(name.dimension.into())),
        ("shadow", name.shadow.into()),
        ("penalty_ms", time_left(&field.penalty, now)),
        ("limits", Report::List(limits)),
    ]))
}

fn usage_entries(algorithm: Option<&str>, usage: &Usage) -> [(&'static str, Report); 3] {
    [
        ("algorithm", algorithm.into()),
        ("used", usage.used.into()),
        (
            "reset_after_ms",
            wait_in(MILLISECOND, usage.reset_after).into(),
        ),
    ]
}

fn override_entries(locks: &Locks, now: Nanos) -> [(&'static str, Report); 2] {
    let kind = if locks.allows { "allow" } else { "deny" };
    [
        ("override", locks.overriding.is_set().then_some(kind).into()),
        ("override_ms", time_left(&locks.overriding, now)),
    ]
}

fn time_left(term: &Term, now: Nanos) -> Report {
    term.is_set()
        .then(|| wait_in(MILLISECOND, term.left(now)))
        .into()
}
