//! Counters of what was decided.

use super::top::Top;
use crate::base::time::Instant;
use crate::engine::{Clause, Outcome};
use crate::limit::Algorithm;
use crate::policy::Decision;
use crate::store::Plan;

const NAMES: [&str; 4] = ["allowed", "limited", "shadow_limited", "delayed"];

/// In the order of their names. The delayed are among the allowed.
#[derive(Clone, Copy, Default)]
pub(super) struct Counters([u64; 4]);

impl Counters {
    #[inline]
    pub fn count(&mut self, decision: &Decision) {
        self.0[usize::from(decision.limited)] += 1;
        self.0[3] += u64::from(decision.is_delayed());
    }

    pub fn count_shadow_refusal(&mut self) {
        self.0[2] += 1;
    }

    pub fn calls(self) -> u64 {
        self.0[0] + self.0[1]
    }

    pub fn named(self) -> impl Iterator<Item = (&'static str, u64)> {
        NAMES.into_iter().zip(self.0)
    }
}

/// A call counts once, under the algorithm that decided it.
pub(crate) struct Stats {
    /// The first is for calls with nothing to limit.
    by_algorithm: [Counters; Algorithm::ALL.len() + 1],
    pub errors: u64,
    shadow_skipped: u64,
    pub forgotten: u64,
    pub(super) latest_shadow_refusal: Option<usize>,
    pub top: Top,
}

impl Stats {
    pub const NEW: Stats = Stats {
        by_algorithm: [Counters([0; 4]); Algorithm::ALL.len() + 1],
        errors: 0,
        shadow_skipped: 0,
        forgotten: 0,
        latest_shadow_refusal: None,
        top: Top::EMPTY,
    };

    #[inline]
    fn of(&mut self, decision: &Decision) -> &mut Counters {
        &mut self.by_algorithm[decision.algorithm.map_or(0, |algorithm| algorithm as usize)]
    }

    /// `each` are the clauses' own decisions. Returns whether the call is one that counts.
    #[inline(always)]
    pub fn count_call<'k>(
        &mut self,
        decision: &Decision,
        clauses: &[Clause],
        each: &[Decision],
        name: impl Fn(usize) -> &'k [u8],
        plan: &Plan,
        now: Instant,
    ) -> bool {
        self.forgotten += plan.forgotten;
        if !clauses.iter().any(|clause| clause.request.writes()) {
            return false;
        }
        self.of(decision).count(decision);
        if decision.limited {
            self.count_refusals(clauses, each, name, now);
        }
        true
    }

    /// A subject counts once, however many of its clauses refuse.
    #[inline(always)]
    fn count_refusals<'k>(
        &mut self,
        clauses: &[Clause],
        each: &[Decision],
        name: impl Fn(usize) -> &'k [u8],
        now: Instant,
    ) {
        let refused = || {
            clauses
                .iter()
                .zip(each)
                .filter(|(clause, own)| own.limited && clause.request.writes())
        };
        let subjects = || refused().map(|(clause, _)| (clause.key, clause.place.who()));
        for (position, subject @ (key, who)) in subjects().enumerate() {
            if !subjects().take(position).any(|earlier| earlier == subject) {
                self.top.count_subject(name(key), who, now);
            }
        }
    }

    pub fn count_shadow(&mut self, outcome: &Outcome) {
        self.shadow_skipped += u64::from(outcome.is_shadow_skipped);
        self.latest_shadow_refusal = outcome.shadow_refusal.map(|(refusal, clause)| {
            self.of(&refusal).count_shadow_refusal();
            clause
        });
    }

    pub(super) fn totals(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let total = |at: usize| {
            self.by_algorithm
                .iter()
                .map(|counters: &Counters| counters.0[at])
                .sum()
        };
        Counters(std::array::from_fn(total)).named().chain([
            ("errors", self.errors),
            ("shadow_skipped", self.shadow_skipped),
            ("forgotten", self.forgotten),
        ])
    }

    pub(super) fn by_algorithm(&self) -> impl Iterator<Item = (String, u64)> {
        Algorithm::ALL
            .iter()
            .zip(&self.by_algorithm[1..])
            .flat_map(|(algorithm, counters)| {
                counters
                    .named()
                    .map(|(name, count)| (format!("algorithm:{name}:{}", algorithm.name()), count))
            })
    }
}
