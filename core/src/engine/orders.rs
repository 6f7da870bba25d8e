//! What an operator does to a key of any layout, or to a subject in a table.

use super::members::{RuleScope, held_by};
use super::transaction::Transaction;
use crate::base::codec::ensure;
use crate::base::error::{Error, Result};
use crate::base::time::{Duration, Instant};
use crate::limit::{Member, Scale};
use crate::policy::{Locks, Term};
use crate::store::{Keyspace, Layout, Order, Place, Stored};

#[derive(Clone, Copy)]
pub(crate) enum Action<'a> {
    Override {
        allows: bool,
        length: Duration,
    },
    Scale(Scale, Duration),
    Pause(Duration),
    /// Ends every lock.
    Clear,
    /// Forgets the usage, penalties and ids of these rules. No rules means all.
    Reset(&'a [&'a [u8]]),
}

impl<'a> Action<'a> {
    fn order(self, mut locks: Locks, now: Instant) -> Order<'a> {
        let mut order = Order::default();
        match self {
            Action::Override { allows, length } => {
                (locks.allows, locks.overriding) = (allows, Term { start: now, length })
            }
            Action::Scale(scale, length) => locks.scale = Some((scale, now + length)),
            Action::Pause(length) => locks.resumes_at = locks.resumes_at.max(now + length),
            Action::Clear => (locks, order.lifts_penalties) = (Locks::default(), true),
            Action::Reset(rules) => {
                (locks.penalty, order.forgets) = (Term::default(), Some(rules));
                // All that is left of a pause that is over is empty buckets, which are usage.
                if rules.is_empty() && locks.resumes_at <= now {
                    locks.resumes_at = Instant::EPOCH;
                }
            }
        }
        Order { locks, ..order }
    }
}

impl<K: Keyspace> Transaction<'_, K> {
    /// Acts on the call's first key. Returns whether there was anything to end or to forget.
    pub fn act(&mut self, action: Action) -> Result<bool> {
        let (mut stored, now) = (Stored::default(), self.now);
        stored.load(self.keys, 0, None, now)?;
        let (old, is_own) = (
            stored.value.locks.unwrap_or_default(),
            matches!(stored.layout, Layout::Own),
        );
        let order = action.order(old, now);
        let (algorithm, usage) = if is_own {
            stored.value.usage(now)?
        } else {
            Default::default()
        };
        let names_rule = order.forgets.is_some_and(|rules| !rules.is_empty());
        ensure(!(matches!(stored.layout, Layout::Table(_)) || names_rule && algorithm.is_some()))?;
        let has_ids = stored
            .value
            .ledger
            .is_some_and(|(_, ledger)| ledger.kept(order.forgets, now).count() < ledger.count(now));
        let (changes, is_found) = stored.with_fields(usize::MAX, now, |fields, _| {
            let has_penalty = old.penalty.is_set()
                || fields.iter().any(|field| field.penalty.as_of(now).is_set());
            let has_field = fields
                .iter()
                .any(|field| order.forgets_rule(field.scope.rule));
            Ok(match action {
                // A pause that is over and still remembered goes too, but is no lock.
                Action::Clear => (
                    old.any() || has_penalty,
                    old.strongest(now).is_some() || old.scale.is_some() || has_penalty,
                ),
                Action::Reset(_) => {
                    let is_found = has_field
                        || has_ids
                        || old.penalty.is_set()
                        || !usage.reset_after.is_zero();
                    (
                        is_found || old.resumes_at != order.locks.resumes_at,
                        is_found,
                    )
                }
                _ => (true, true),
            })
        })?;
        if changes {
            self.write(0, &stored, &[], Some(&order))?;
        }
        Ok(is_found)
    }

    /// The same in a table. `scopes` are those of the rules that the action is for.
    pub fn act_in_table(
        &mut self,
        action: Action,
        member: &Member,
        scopes: &[RuleScope],
    ) -> Result<bool> {
        let (mut stored, now, who) = (Stored::default(), self.now, &member.who);
        stored.load(self.keys, 0, Some(&Place::Table(member, None)), now)?;
        let (Layout::Table(table), order) = (&stored.layout, action.order(Locks::default(), now))
        else {
            return Err(Error::WrongType);
        };
        if order.locks.is_extended() {
            return Err(Error::invalid(
                "SCALE and PAUSE need a key of its own; a subject in a table takes DENY, ALLOW or CLEAR",
            ));
        }
        let direct = order.lifts_penalties || order.forgets.is_some_and(<[_]>::is_empty);
        let mut held = Vec::new();
        held_by(table, who, direct, scopes, now, |_, more| {
            held.extend_from_slice(more)
        });
        held.retain(|held| {
            order.forgets.is_some() || order.lifts_penalties && held.limit.is_none()
        });
        let is_overridden = order.lifts_penalties && table.own_override(who, now).is_some();
        let overriding = (order.locks.any() || is_overridden).then_some(&order.locks);
        let changes = overriding.is_some() || !held.is_empty();
        if changes {
            self.write_with(0, &stored, (&[], Some(&order)), |change, plan| {
                table.plan_order(who, overriding, &held, change, plan)
            })?;
        }
        Ok(changes)
    }
}
