//! `CL.RULES`: the rules in force, with every default filled in.

use super::dynamic::Policy;
use super::rule::{Dimension, Rule, RuleLimit};
use super::{Rules, Scale, format_period};
use crate::Report;
use crate::limit::Alignment;
use crate::time::{Nanos, format_duration};

impl Rules {
    /// Every rule, or those that `CL.CHECK` would use for `resource`.
    pub fn describe(rules: Option<&mut Rules>, resource: Option<&[u8]>, now: Nanos) -> Report {
        let digest = rules.as_ref().map(|rules| rules.digest());
        let described = rules.map_or(Vec::new(), |rules| rules.describe_rules(resource, now));
        Report::map([
            ("digest", digest.into()),
            ("rules", Report::List(described)),
        ])
    }

    fn describe_rules(&mut self, resource: Option<&[u8]>, now: Nanos) -> Vec<Report> {
        let chosen: Vec<_> = match resource {
            Some(name) => [
                (self.enforced.find(name), false),
                (self.shadow.find(name), true),
            ]
            .into(),
            None => (0..self.resources.len())
                .flat_map(|at| [(Some(at), false), (Some(at), true)])
                .collect(),
        };
        let describe = |(position, shadow): (Option<usize>, bool)| {
            let resource = &mut self.resources[position?];
            let scale = resource.scale(shadow, now);
            Some(rule(resource.rule(shadow).as_ref()?, scale))
        };
        chosen.into_iter().filter_map(describe).collect()
    }
}

fn rule(rule: &Rule, scale: Scale) -> Report {
    let tiers = rule
        .tiers
        .iter()
        .map(|tier| (&*tier.name, dimensions(&tier.dimensions)));
    Report::map([
        ("resource", (*rule.resource).into()),
        ("shadow", rule.shadow.into()),
        ("scale", scale.thousandths().into()),
        ("limit", dimensions(&rule.dimensions)),
        ("tiers", Report::map(tiers)),
        ("dynamic", rule.scaling.policy().map(policy).into()),
    ])
}

fn dimensions(dimensions: &[Dimension]) -> Report {
    let limits = |dimension: &Dimension| Report::List(dimension.limits.iter().map(limit).collect());
    Report::map(
        dimensions
            .iter()
            .map(|dimension| (&*dimension.name, limits(dimension))),
    )
}

fn limit(
    RuleLimit {
        limit,
        amount,
        penalty,
    }: &RuleLimit,
) -> Report {
    let zone = match &limit.alignment {
        Alignment::Calendar(_, zone) => zone.iana_name(),
        _ => None,
    };
    let entries = [
        (
            "rate",
            Some(format!("{amount}/{}", format_period(limit.period())).into()),
        ),
        ("algorithm", Some(limit.algorithm.name.into())),
        (
            "capacity",
            limit
                .algorithm
                .shape
                .is_bucket()
                .then(|| limit.capacity.into()),
        ),
        (
            "align",
            (limit.alignment != Alignment::FirstCharge).then(|| true.into()),
        ),
        ("tz", zone.map(Report::from)),
        (
            "penalty",
            penalty.map(|length| format_duration(length).into()),
        ),
    ];
    Report::map(
        entries
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?))),
    )
}

fn policy(policy: &Policy) -> Report {
    let thresholds = policy
        .thresholds
        .iter()
        .map(|(metric, value)| (&**metric, value.to_string().into()));
    Report::map([
        ("window", format_duration(policy.window).into()),
        ("floor", policy.floor.thousandths().into()),
        ("threshold", Report::map(thresholds)),
    ])
}
