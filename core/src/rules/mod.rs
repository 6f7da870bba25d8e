//! Limits kept by the server: the rules in force, with their scales and counters.

mod check;
mod describe;
mod file;
mod index;
mod rate;
mod rule;
mod scale;
mod yaml;

pub use check::Checked;
pub(crate) use rate::format_period;
pub(crate) use rule::RuleLimit;
pub use scale::Scale;
pub(crate) use scale::metric_value;

use crate::lock::Term;
use crate::stats::Counters;
use crate::syntax::{MetricReport, ScaleCall};
use crate::time::Nanos;
use crate::{Error, Quoted, Result};
use foldhash::{HashMap, HashSet};
use index::Index;
use rule::Rule;
use sha2::{Digest, Sha256};
use std::fmt;

pub const MAX_FILE_SIZE: usize = 8 << 20;

#[derive(Debug, PartialEq)]
pub struct FileError {
    pub line: usize,
    pub cause: String,
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.cause)
    }
}

impl std::error::Error for FileError {}

/// The rules that are written with one `resource`. They share an operator's scale and counters.
#[derive(Debug)]
struct Resource {
    name: Box<str>,
    enforced: Option<Rule>,
    shadow: Option<Rule>,
    scale: (Scale, Term),
    counters: Counters,
}

impl Resource {
    fn rule(&mut self, shadow: bool) -> &mut Option<Rule> {
        if shadow {
            &mut self.shadow
        } else {
            &mut self.enforced
        }
    }

    fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.enforced.iter().chain(&self.shadow)
    }

    #[inline]
    fn scale(&mut self, shadow: bool, now: Nanos) -> Scale {
        let (scale, term) = &mut self.scale;
        term.settle(now);
        let operators = if term.is_set() { *scale } else { Scale::ONE };
        let dynamic = self
            .rule(shadow)
            .as_mut()
            .and_then(|rule| rule.dynamic.as_mut());
        dynamic.map_or(operators, |dynamic| operators.times(dynamic.scale(now)))
    }

    fn inherit(&mut self, old: &mut Resource, now: Nanos) {
        (self.scale, self.counters) = (old.scale, old.counters);
        for shadow in [false, true] {
            let old = old.rule(shadow).take().and_then(|rule| rule.dynamic);
            let new = self
                .rule(shadow)
                .as_mut()
                .and_then(|rule| rule.dynamic.as_mut());
            if let Some((new, old)) = new.zip(old) {
                new.inherit(old, now);
            }
        }
    }
}

#[derive(Debug)]
pub struct Rules {
    /// In the order of the file.
    resources: Vec<Resource>,
    by_name: HashMap<Box<[u8]>, usize>,
    enforced: Index,
    shadow: Index,
    tiers: HashSet<Box<[u8]>>,
    digest: [u8; 32],
}

impl Rules {
    pub fn parse(file: &[u8], now: Nanos) -> Result<Rules, FileError> {
        let (mut resources, mut by_name, mut tiers) =
            (Vec::new(), HashMap::default(), HashSet::default());
        for rule in file::read(file, now)? {
            tiers.extend(rule.tiers.iter().map(|tier| tier.name.as_bytes().into()));
            let position = *by_name
                .entry(rule.resource.as_bytes().into())
                .or_insert_with(|| {
                    let (scale, counters) = ((Scale::ONE, Term::default()), Counters::default());
                    let name = rule.resource.clone();
                    resources.push(Resource {
                        name,
                        enforced: None,
                        shadow: None,
                        scale,
                        counters,
                    });
                    resources.len() - 1
                });
            let line = rule.line;
            if let Some(first) = resources[position].rule(rule.shadow).replace(rule) {
                let name = Quoted(first.resource.as_bytes());
                let cause = format!(
                    "duplicate resource {name}; it has a rule on line {}",
                    first.line
                );
                return Err(FileError { line, cause });
            }
        }
        let index = |has_rule: fn(&Resource) -> bool| {
            let ruled = resources
                .iter()
                .enumerate()
                .filter(|(_, resource)| has_rule(resource));
            Index::new(ruled.map(|(position, resource)| (position, &*resource.name)))
        };
        let enforced = index(|resource| resource.enforced.is_some());
        let shadow = index(|resource| resource.shadow.is_some());
        let digest = Sha256::digest(file).into();
        Ok(Rules {
            resources,
            by_name,
            enforced,
            shadow,
            tiers,
            digest,
        })
    }

    /// Takes over the scales and counters of the resources that a reload has kept.
    pub fn inherit(&mut self, mut old: Rules, now: Nanos) {
        for old in &mut old.resources {
            if let Some(&position) = self.by_name.get(old.name.as_bytes()) {
                self.resources[position].inherit(old, now);
            }
        }
    }

    pub fn count(&self) -> usize {
        self.resources.iter().flat_map(Resource::rules).count()
    }

    /// The file's SHA-256, in hex.
    pub fn digest(&self) -> String {
        self.digest
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    }

    /// The digest's first 48 bits, which a monitoring system can hold as a number.
    pub(crate) fn short_digest(&self) -> u64 {
        self.digest[..6]
            .iter()
            .fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub(crate) fn activity(&mut self, now: Nanos) -> impl Iterator<Item = (&str, Counters, Scale)> {
        self.resources.iter_mut().map(move |resource| {
            let scale = resource.scale(resource.enforced.is_none(), now);
            (&*resource.name, resource.counters, scale)
        })
    }

    /// The resource that an operator means: as the file writes it, or else as a call would match it.
    fn target(&mut self, name: &[u8]) -> Result<&mut Resource> {
        let matched = || self.enforced.find(name).or_else(|| self.shadow.find(name));
        let position = self.by_name.get(name).copied().or_else(matched);
        Ok(&mut self.resources[position.ok_or_else(|| no_rule(name))?])
    }

    pub fn set_scale(&mut self, call: &ScaleCall, now: Nanos) -> Result<()> {
        self.target(call.resource)?.scale = (
            call.scale,
            Term {
                start: now,
                length: call.length,
            },
        );
        Ok(())
    }

    /// Returns the rule's scale.
    pub fn report(&mut self, report: &MetricReport, now: Nanos) -> Result<Scale> {
        let resource = self.target(report.resource)?;
        let name = Quoted(resource.name.as_bytes());
        let policies = || {
            resource
                .rules()
                .filter_map(|rule| Some((rule.shadow, &rule.dynamic.as_ref()?.policy)))
        };
        let Some((shadow, _)) = policies().next() else {
            return Err(Error::invalid(format_args!(
                "the rule {name} is not dynamic"
            )));
        };
        for &(metric, _) in &report.metrics {
            if policies().all(|(_, policy)| policy.metric(metric).is_none()) {
                let metric = Quoted(metric);
                return Err(Error::invalid(format_args!(
                    "the rule {name} has no threshold for {metric}"
                )));
            }
        }
        let rules = resource.enforced.iter_mut().chain(&mut resource.shadow);
        for dynamic in rules.filter_map(|rule| rule.dynamic.as_mut()) {
            dynamic.report(&report.metrics, now);
        }
        Ok(resource.scale(shadow, now))
    }
}

fn no_rule(resource: &[u8]) -> Error {
    Error::invalid(format_args!(
        "no rule matches the resource {}",
        Quoted(resource)
    ))
}
