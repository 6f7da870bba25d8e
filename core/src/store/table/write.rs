//! Changing a table's slots, and laying it out larger.

use super::head::{HEAD_SIZE, Head, buckets_for};
use super::read::{ALLOWS, Held, MAX_NETWORKS, Table};
use crate::base::codec::{put_words, uint};
use crate::base::error::{Error, Result};
use crate::base::time::{Duration, Instant, MINUTE};
use crate::limit::{Member, Network, Who};
use crate::policy::{Locks, PerClause};
use crate::store::edit::{Bodies, Change, Place};
use crate::store::plan::{NewExpiry, Plan, Write};
use crate::store::slots::{BUCKET, Slots};
use crate::store::value::write_head;

const FIRST_BUCKETS: usize = 4;
const HEAD_START: usize = 4;
const SLOTS_START: usize = HEAD_START + HEAD_SIZE;
const BUCKET_SIZE: usize = BUCKET * Slots::<2>::SIZE;

/// A table's next state.
struct Draft {
    head: Head,
    slots: PerClause<[u64; 2]>,
    /// The `SIZE` up to which it may grow rather than forget.
    size: u32,
    /// A network's name, and its position in the list.
    network: Option<(usize, Network)>,
}

/// Moves a bound past `end` with time to spare, so that it seldom has to be written.
#[inline(always)]
fn extend(bound: &mut Instant, end: Instant, now: Instant) {
    if end > *bound {
        *bound = end + MINUTE.max(Duration((end - now).0 / 8));
    }
}

impl Table<'_> {
    #[inline(always)]
    fn draft(&self, size: u32) -> Draft {
        Draft {
            head: self.head,
            slots: PerClause::new(),
            size,
            network: None,
        }
    }

    #[inline(never)]
    pub(crate) fn plan(&self, change: &Change, plan: &mut Plan) -> Result<Write> {
        let (mut draft, now) = (self.draft(0), change.now);
        for edit in change.edits {
            let (Place::Table(member, _), Bodies::Slots(row)) = (edit.place, &edit.entry.bodies)
            else {
                unreachable!("a table's edits are of its rows");
            };
            draft.size = draft.size.max(member.size);
            for usage in &plan.usages[edit.usages.clone()] {
                let end = uint(&plan[&usage.body]);
                draft.slots.push([row.tag(Some(usage.id)), end]);
                extend(&mut draft.head.kept_until, Instant(end), now);
            }
            if let Some(penalty) = edit.penalty {
                draft.slots.push([row.tag(None), penalty.end().0]);
                extend(&mut draft.head.kept_until, penalty.end(), now);
                extend(&mut draft.head.penalties_until, penalty.end(), now);
            }
        }
        self.write(&mut draft, change, plan)
    }

    /// Frees the `held` slots, and gives the subject this override: none if it has no term.
    pub fn plan_order(
        &self,
        who: &Who,
        overriding: Option<&Locks>,
        held: &[Held],
        change: &Change,
        plan: &mut Plan,
    ) -> Result<Write> {
        let wanted = if self.slots.0.is_empty() {
            Member::DEFAULT_SIZE
        } else {
            self.head.wanted
        };
        let (mut draft, now) = (self.draft(wanted), change.now);
        draft.slots.extend(held.iter().map(|held| [held.tag, 0]));
        if let Some(locks) = overriding {
            let (head, end) = (&mut draft.head, locks.overriding.end());
            if !head.has_overrides(now) {
                head.prefixes = Default::default();
            }
            let was_endless = self
                .own_override(who, now)
                .is_some_and(|old| old.overriding.end() == Instant::NEVER);
            head.endless = head
                .endless
                .saturating_sub(was_endless.into())
                .saturating_add((end == Instant::NEVER).into());
            if end != Instant::NEVER {
                extend(&mut head.kept_until, end, now);
                extend(&mut head.overrides_until, end, now);
            }
            if let Who::Address { subject, .. } = who
                && locks.any()
            {
                head.mark(subject);
                draft.network = (!subject.is_one_caller())
                    .then(|| self.list(subject, now))
                    .transpose()?;
            }
            draft.slots.push([
                self.override_tag(who) | (u64::from(locks.allows) * ALLOWS),
                end.0,
            ]);
        }
        self.write(&mut draft, change, plan)
    }

    /// Where the network's name goes: where it is, in place of one with no override, or at the end.
    fn list(&self, network: &Network, now: Instant) -> Result<(usize, Network)> {
        let (name, count) = (network.to_bytes(), self.networks.len());
        let is_unused = |&at: &usize| {
            self.own_override(&Network::from_bytes(self.networks[at]).into(), now)
                .is_none()
        };
        // A few tries keep the list near its size in use, without a search of it all.
        let (first, tries) = (
            self.override_tag(&(*network).into()) as usize >> 3,
            if count < MAX_NETWORKS { 8 } else { count },
        );
        let position = self.networks.iter().position(|listed| *listed == name);
        let position = position.or_else(|| {
            (first..first + tries.min(count))
                .map(|at| at % count)
                .find(is_unused)
        });
        let position = position.or((count < MAX_NETWORKS).then_some(count));
        position.map(|at| (at, *network)).ok_or_else(|| {
            Error::invalid(format_args!(
                "a table has overrides on at most {MAX_NETWORKS} networks"
            ))
        })
    }

    #[inline(always)]
    fn write(&self, draft: &mut Draft, change: &Change, plan: &mut Plan) -> Result<Write> {
        let placed = self.slots.place(&draft.slots, change.now);
        if self.head.buckets == 0 && placed.overflows == 0 {
            // Nothing needs a slot, so there is still no table.
            return Ok(Write::Delete);
        }
        if placed.overflows > 0 {
            // An override is never forgotten, so for one the table grows as far as by default.
            let size = if placed.has_lost_permanent {
                draft.size.max(Member::DEFAULT_SIZE)
            } else {
                draft.size
            };
            let buckets = match self.head.buckets {
                0 => Some(buckets_for(draft.size).min(FIRST_BUCKETS)),
                now => self
                    .head
                    .next_buckets(size)
                    .filter(|buckets| (change.may_grow)((buckets - now) * BUCKET_SIZE)),
            };
            if let Some(buckets) = buckets {
                return self.lay_out(draft, buckets, change.now, plan);
            }
            forget(draft, placed.forgotten, placed.has_lost_permanent, plan)?;
        }
        let first = plan.parts.len();
        for &(position, number) in &placed.positions {
            // A slot that keeps its tag is eight bytes less to send.
            let (slot, offset) = (
                draft.slots[number],
                SLOTS_START + position * Slots::<2>::SIZE,
            );
            let part = plan.append(|out| put_words(out, slot));
            let kept = if self.slots.slot(position)[0] == slot[0] {
                8
            } else {
                0
            };
            plan.parts
                .push((offset + kept, part.start + kept..part.end));
        }
        if let Some((position, network)) = draft.network {
            let name = plan.append(|out| out.extend(network.to_bytes()));
            plan.parts.push((
                SLOTS_START + self.slots.0.len() + position * name.len(),
                name,
            ));
        }
        let mut expiry = None;
        if draft.head != self.head {
            // The secret stays as it is.
            let head = plan.append(|out| draft.head.write(out));
            plan.parts
                .push((HEAD_START + 16, head.start + 16..head.end));
            expiry = Some(expiry_of(&draft.head)).filter(|new| *new != expiry_of(&self.head));
        }
        Ok(Write::Patch {
            parts: first..plan.parts.len(),
            expiry,
        })
    }

    #[cold]
    fn lay_out(
        &self,
        draft: &mut Draft,
        buckets: usize,
        now: Instant,
        plan: &mut Plan,
    ) -> Result<Write> {
        let start = plan.bytes.len();
        plan.bytes.reserve_exact(
            SLOTS_START + buckets * BUCKET_SIZE + (self.networks.len() + 1) * 17 + HEAD_SIZE,
        );
        write_head(Table::TAG, None, &mut plan.bytes);
        plan.bytes.resize(start + SLOTS_START, 0);
        let placed = self.slots.lay_out(
            buckets * BUCKET,
            (self.slots.live(now), self.slots.live(now).count()),
            &draft.slots,
            now,
            &mut plan.bytes,
        );
        forget(draft, placed.forgotten, placed.has_lost_permanent, plan)?;
        let mut networks = self.networks.to_vec();
        if let Some((position, network)) = draft.network {
            networks.resize(networks.len().max(position + 1), [0; 17]);
            networks[position] = network.to_bytes();
        }
        plan.bytes.extend_from_slice(networks.as_flattened());
        (draft.head.buckets, draft.head.wanted) = (buckets, draft.size.max(self.size() as u32));
        let head = plan.append(|out| draft.head.write(out));
        plan.bytes.copy_within(head.clone(), start + HEAD_START);
        Ok(Write::Set {
            value: start..head.start,
            expiry: expiry_of(&draft.head),
        })
    }
}

fn forget(draft: &mut Draft, count: u64, has_lost_override: bool, plan: &mut Plan) -> Result<()> {
    if has_lost_override {
        return Err(Error::invalid(
            "the table has no room for another override, and cannot grow",
        ));
    }
    draft.head.forgotten = draft.head.forgotten.saturating_add(count);
    plan.forgotten += count;
    Ok(())
}

fn expiry_of(head: &Head) -> NewExpiry {
    NewExpiry::of(
        Instant::EPOCH,
        if head.endless > 0 {
            Instant::NEVER
        } else {
            head.kept_until
        },
    )
}
