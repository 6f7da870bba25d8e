//! Finding a subject in a table.

use super::head::{HEAD_SIZE, Head, SUBJECTS_IN_A_BUCKET};
use crate::base::codec::{Reader, ensure, uint};
use crate::base::error::Result;
use crate::base::number::mix;
use crate::base::time::{Duration, Instant};
use crate::limit::{Network, Who};
use crate::policy::{Locks, Term};
use crate::store::edit::{Bodies, Entry, Row};
use crate::store::field::Scope;
use crate::store::plan::LimitId;
use crate::store::slots::{BUCKET, PERMANENT, RANK_BITS, Slots};
use crate::store::value::Value;
use siphasher::sip::SipHasher13;
use std::hash::Hasher;

pub(super) const MAX_NETWORKS: usize = 16_384;
/// The last bit of an override's tag.
pub(super) const ALLOWS: u64 = 1;

/// One of the kinds below, and the bytes to hash.
type Identity<'a> = (u64, &'a [u8]);
const ADDRESS: u64 = 0;
const NAME: u64 = 1;
const DIGEST: u64 = 4;
const SCOPED: u64 = 2;
const LONGEST_PLAIN_NAME: usize = 256;

pub(crate) struct Table<'a> {
    pub(super) head: Head,
    /// Empty for a table that does not exist yet.
    pub(super) slots: Slots<'a, 2>,
    /// Those that have had an override. Slots do not say whose they are.
    pub(super) networks: &'a [[u8; 17]],
}

/// One slot of a subject.
#[derive(Clone, Copy)]
pub(crate) struct Held {
    pub(super) tag: u64,
    /// `None` for a penalty.
    pub limit: Option<LimitId>,
    pub until: Instant,
}

fn until(end: u64, now: Instant) -> Term {
    Term {
        start: now,
        length: if end == u64::MAX {
            Duration::FOREVER
        } else {
            Instant(end) - now
        },
    }
}

impl<'a> Table<'a> {
    pub const TAG: u8 = 0x12;

    #[inline(always)]
    pub(crate) fn of(value: &Value<'a>, secret: impl FnOnce() -> [u64; 2]) -> Result<Table<'a>> {
        if value.bytes.is_empty() {
            return Ok(Table {
                head: Head {
                    secret: secret(),
                    ..Head::default()
                },
                slots: Slots(&[]),
                networks: &[],
            });
        }
        ensure(value.tag == Table::TAG && value.bytes.len() == 4 + value.body.len())?;
        let mut reader = Reader(value.body);
        let head = Head::read(reader.bytes(HEAD_SIZE)?)?;
        let (slots, (networks, rest)) = (
            Slots(reader.bytes(head.buckets * BUCKET * Slots::<2>::SIZE)?),
            reader.0.as_chunks(),
        );
        ensure(rest.is_empty() && networks.len() <= MAX_NETWORKS)?;
        Ok(Table {
            head,
            slots,
            networks,
        })
    }

    /// It is keyed, so nobody can aim at another's place. The key's last bits keep kinds of input apart.
    #[inline(always)]
    fn hasher(&self, kind: u64) -> SipHasher13 {
        SipHasher13::new_with_keys(self.head.secret[0] ^ kind, self.head.secret[1])
    }

    /// Hands `then` what stands for the subject. A long name is read once, however many rules follow.
    #[inline(always)]
    fn identify<T>(&self, who: &Who, then: impl FnOnce(Identity) -> T) -> T {
        let (digest, address);
        then(match who {
            Who::Name(name) if name.len() > LONGEST_PLAIN_NAME => {
                digest = self.hasher(NAME).hash(name).to_le_bytes();
                (DIGEST, &digest)
            }
            Who::Name(name) => (NAME, name),
            Who::Address { subject, .. } => {
                address = subject.to_bytes();
                (ADDRESS, &address)
            }
        })
    }

    #[inline(always)]
    fn row_of(&self, (kind, bytes): Identity, scope: Option<&Scope>, now: Instant) -> Row<'a> {
        let hash = match scope {
            None => self.hasher(kind).hash(bytes),
            Some(scope) => {
                let mut hasher = self.hasher(kind | SCOPED);
                scope.feed(&mut hasher);
                hasher.write(bytes);
                hasher.finish()
            }
        };
        Row {
            slots: self.slots,
            hash,
            scope: scope.map(|scope| scope.shadow),
            now,
        }
    }

    #[inline(always)]
    fn row(&self, who: &Who, scope: Option<&Scope>, now: Instant) -> Row<'a> {
        self.identify(
            who,
            #[inline(always)]
            |identity| self.row_of(identity, scope, now),
        )
    }

    pub(super) fn override_tag(&self, who: &Who) -> u64 {
        mix(!self.row(who, None, Instant::EPOCH).hash) & !RANK_BITS | PERMANENT
    }

    /// The override on this very subject.
    pub fn own_override(&self, who: &Who, now: Instant) -> Option<Locks> {
        let [tag, end] = self
            .slots
            .slot(self.slots.find_live(self.override_tag(who), now)?);
        Some(Locks {
            allows: tag & ALLOWS != 0,
            overriding: until(end, now),
            ..Locks::default()
        })
    }

    #[inline(always)]
    pub(crate) fn read(
        &self,
        who: &Who,
        scope: Option<&Scope>,
        entry: &mut Entry<'a>,
        now: Instant,
    ) {
        let row = self.row(who, scope, now);
        if self.head.has_overrides(now) || self.head.penalties_until > now {
            entry.locks = self.locks(who, &row, now);
        }
        entry.bodies = Bodies::Slots(row);
    }

    /// Those on the subject outside any rule.
    pub fn locks_on(&self, who: &Who, now: Instant) -> Option<Locks> {
        self.locks(who, &self.row(who, None, now), now)
    }

    fn locks(&self, who: &Who, row: &Row, now: Instant) -> Option<Locks> {
        let overriding = match *who {
            _ if !self.head.has_overrides(now) => None,
            Who::Name(_) => self.own_override(who, now),
            Who::Address { given, .. } => self
                .head
                .marked_around(given)
                .find_map(|network| self.own_override(&network.into(), now)),
        };
        match if self.head.penalties_until > now {
            row.time(None)
        } else {
            &[]
        } {
            [] => overriding,
            end => Some(Locks {
                penalty: until(uint(end).min(u64::MAX - 1), now),
                ..overriding.unwrap_or_default()
            }),
        }
    }

    /// Hands `visit` the subject's penalty and usage under each scope that has any, for any of that
    /// scope's limits.
    pub fn held<'s, 'l>(
        &self,
        who: &Who,
        scopes: impl Iterator<Item = (Option<Scope<'s>>, &'l [LimitId])>,
        now: Instant,
        mut visit: impl FnMut(Option<Scope<'s>>, &[Held]),
    ) {
        let (mut held, penalty) = (
            Vec::new(),
            (self.head.penalties_until > now).then_some(None),
        );
        self.identify(who, |identity| {
            for (scope, limits) in scopes {
                let row = self.row_of(identity, scope.as_ref(), now);
                let slots = limits
                    .iter()
                    .copied()
                    .map(Some)
                    .chain(penalty)
                    .map(|limit| Held {
                        tag: row.tag(limit),
                        limit,
                        until: Instant(uint(row.time(limit))),
                    });
                held.clear();
                held.extend(slots.filter(|held| held.until > now));
                if !held.is_empty() {
                    visit(scope, &held);
                }
            }
        })
    }

    /// The subjects that it can hold as it is.
    pub fn size(&self) -> u64 {
        ((self.head.buckets * SUBJECTS_IN_A_BUCKET) as u64).min(self.head.wanted.into())
    }

    pub fn forgotten(&self) -> u64 {
        self.head.forgotten
    }

    /// Live usage, counted in a large table from its first slots, which are as full as any.
    pub fn subjects(&self, now: Instant) -> u64 {
        let sample = Slots::<2>(&self.slots.0[..self.slots.0.len().min(4 << 20)]);
        let live = sample
            .live(now)
            .filter(|(_, slot)| slot[0] & RANK_BITS == Row::USAGE)
            .count();
        (live * self.slots.count() / sample.count().max(1)) as u64
    }

    /// Those with an override in force.
    pub fn networks(&self, now: Instant) -> impl Iterator<Item = (Network, Locks)> {
        let networks = self.networks.iter().copied().map(Network::from_bytes);
        networks
            .filter_map(move |network| Some((network, self.own_override(&network.into(), now)?)))
    }
}
