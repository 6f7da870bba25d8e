//! A hash table of fixed slots, in a string's bytes. Tables and a key's ids both use it.
//!
//! A slot is `W` words: a tag, the time at which it is free again, and whatever else. So nothing is
//! ever deleted or swept. The tag picks two buckets, and a newcomer goes to the emptier one. That
//! fills two thirds of the slots before any finds both full, and lets the slots be laid out again
//! without knowing whose they are. The tag's last three bits are the slot's rank.

use crate::base::codec::uint;
use crate::base::time::Instant;
use crate::policy::PerClause;
use std::ops::Range;

pub(super) const BUCKET: usize = 12;
pub(super) const RANK_BITS: u64 = 7;
/// Slots of this rank and above are never forgotten.
pub(super) const PERMANENT: u64 = 4;
/// In one bucket, so that 16 of the slots in a newcomer's reach can always make way.
const MOST_PERMANENT: usize = 4;

/// Up to two buckets' worth, any number of slots. Beyond that, whole buckets.
#[derive(Clone, Copy)]
pub(super) struct Slots<'a, const W: usize>(pub &'a [u8]);

/// Where slots go.
#[derive(Default)]
pub(super) struct Placed {
    /// Each slot's position, and its number among those given.
    pub positions: PerClause<(usize, usize)>,
    /// How many found no free slot.
    pub overflows: usize,
    /// How many of those took the place of a slot above rank 0, or found none at all.
    pub forgotten: u64,
    pub has_lost_permanent: bool,
}

#[inline(always)]
fn reach(tag: u64, count: usize) -> [Range<usize>; 2] {
    if count <= 2 * BUCKET {
        return [0..count.div_ceil(2), count.div_ceil(2)..count];
    }
    let buckets = (count / BUCKET) as u64;
    let (first, offset) = (
        ((tag >> 32) * buckets) >> 32,
        ((tag as u32 as u64 >> 3) * (buckets - 1)) >> 29,
    );
    let second = first + 1 + offset;
    [
        first,
        if second >= buckets {
            second - buckets
        } else {
            second
        },
    ]
    .map(|bucket| bucket as usize * BUCKET..(bucket as usize + 1) * BUCKET)
}

impl<'a, const W: usize> Slots<'a, W> {
    pub const SIZE: usize = W * 8;

    pub fn count(&self) -> usize {
        self.0.len() / Self::SIZE
    }

    pub fn is_valid_count(count: usize) -> bool {
        count <= 2 * BUCKET || count.is_multiple_of(BUCKET)
    }

    /// The tag and the end of each.
    #[inline(always)]
    fn heads(
        &self,
        positions: Range<usize>,
    ) -> impl Iterator<Item = (usize, u64, u64)> + use<'a, W> {
        let slots = self.0[positions.start * Self::SIZE..positions.end * Self::SIZE]
            .chunks_exact(Self::SIZE);
        positions
            .zip(slots)
            .map(|(at, slot)| (at, uint(&slot[..8]), uint(&slot[8..16])))
    }

    #[inline(always)]
    pub fn bytes(&self, position: usize) -> &'a [u8] {
        &self.0[position * Self::SIZE..][..Self::SIZE]
    }

    #[inline(always)]
    pub fn slot(&self, position: usize) -> [u64; W] {
        let bytes = self.bytes(position);
        std::array::from_fn(|word| uint(&bytes[word * 8..][..8]))
    }

    /// Even one that has ended, so that no tag ever has two slots.
    #[inline(always)]
    pub fn find(&self, tag: u64) -> Option<usize> {
        let [first, second] = reach(tag, self.count());
        // The last bit of a permanent rank is a flag, and no part of the slot's identity.
        let mask = !((tag & PERMANENT) >> 2);
        let is_it = |slot: &[u8]| (uint(&slot[..8]) ^ tag) & mask == 0;
        if self.count() <= 2 * BUCKET {
            return self.0.chunks_exact(Self::SIZE).position(is_it);
        }
        // With no branch on what it reads, the cache misses of both buckets overlap.
        let mut found = usize::MAX;
        for start in [second.start, first.start] {
            let bucket = &self.0[start * Self::SIZE..][..BUCKET * Self::SIZE];
            for (offset, slot) in bucket.chunks_exact(Self::SIZE).enumerate() {
                found = std::hint::select_unpredictable(is_it(slot), start + offset, found);
            }
        }
        (found != usize::MAX).then_some(found)
    }

    #[inline(always)]
    pub fn find_live(&self, tag: u64, now: Instant) -> Option<usize> {
        self.find(tag)
            .filter(|&position| self.slot(position)[1] > now.0)
    }

    /// Each with its position.
    pub fn live(
        &self,
        now: Instant,
    ) -> impl Iterator<Item = (usize, [u64; W])> + Clone + use<'a, W> {
        let slots = *self;
        (0..self.count())
            .map(move |position| (position, slots.slot(position)))
            .filter(move |(_, slot)| slot[1] > now.0)
    }

    /// Each slot replaces the one with its tag. Else, unless it has ended, it takes a free place, or
    /// that of the slot of lowest rank that ends soonest.
    #[inline(always)]
    pub fn place(&self, slots: &[[u64; W]], now: Instant) -> Placed {
        let mut placed = Placed::default();
        for (number, slot) in slots.iter().enumerate() {
            if let Some(position) = self.find(slot[0]) {
                placed.positions.push((position, number));
            }
        }
        if placed.positions.len() < slots.len() {
            self.place_newcomers(slots, MOST_PERMANENT, now, &mut placed);
        }
        placed
    }

    fn place_newcomers(
        &self,
        slots: &[[u64; W]],
        most_permanent: usize,
        now: Instant,
        placed: &mut Placed,
    ) {
        for (number, slot) in slots.iter().enumerate() {
            if slot[1] <= now.0 || placed.positions.iter().any(|&(_, other)| other == number) {
                continue;
            }
            let (rank, taken) = (slot[0] & RANK_BITS, &placed.positions);
            let untaken = |bucket| {
                self.heads(bucket)
                    .filter(|&(at, ..)| taken.iter().all(|&(other, _)| other != at))
            };
            let has_room = |bucket: &Range<usize>| {
                let permanent = self
                    .heads(bucket.clone())
                    .filter(|&(_, tag, end)| tag & PERMANENT != 0 && end > now.0);
                rank < PERMANENT || permanent.count() < most_permanent
            };
            let buckets = reach(slot[0], self.count())
                .map(|bucket| if has_room(&bucket) { bucket } else { 0..0 });
            // A bit for each free slot, found with no branch on what is read.
            let free = buckets.clone().map(|bucket| {
                let ended = self
                    .heads(bucket.clone())
                    .map(|(at, _, end)| u32::from(end <= now.0) << (at - bucket.start));
                let taken = taken.iter().filter(|(at, _)| bucket.contains(at));
                taken.fold(ended.sum::<u32>(), |free, (at, _)| {
                    free & !(1 << (at - bucket.start))
                })
            });
            let emptier = usize::from(free[1].count_ones() > free[0].count_ones());
            let position = match free[emptier].checked_ilog2() {
                Some(last) => Some(buckets[emptier].start + last as usize),
                None => {
                    // Rank 0 makes way for any slot, and takes no other's place.
                    let yields = |&(_, tag, _): &(usize, u64, u64)| {
                        tag & RANK_BITS < if rank == 0 { 1 } else { PERMANENT }
                    };
                    let lightest = buckets
                        .into_iter()
                        .flat_map(untaken)
                        .filter(yields)
                        .min_by_key(|&(_, tag, end)| (tag & RANK_BITS, end));
                    placed.overflows += 1;
                    placed.forgotten +=
                        u64::from(lightest.map_or(rank, |(_, tag, _)| tag & RANK_BITS) > 0);
                    placed.has_lost_permanent |= lightest.is_none() && rank >= PERMANENT;
                    lightest.map(|(at, ..)| at)
                }
            };
            placed
                .positions
                .extend(position.map(|position| (position, number)));
        }
    }

    /// Appends `count` slots that hold the `live` ones that are `kept`, given with their positions
    /// here, and then the `new` ones as by [`Slots::place`].
    pub fn lay_out(
        &self,
        count: usize,
        (kept, live): (impl Iterator<Item = (usize, [u64; W])>, usize),
        new: &[[u64; W]],
        now: Instant,
        out: &mut Vec<u8>,
    ) -> Placed {
        let start = out.len();
        out.resize(start + count * Self::SIZE, 0);
        let bytes = &mut out[start..];
        let put = |bytes: &mut [u8], position: usize, slot: &[u64; W]| {
            bytes[position * Self::SIZE..][..Self::SIZE]
                .copy_from_slice(slot.map(u64::to_le_bytes).as_flattened());
        };
        let (mut filled, mut late) = (
            smallvec::SmallVec::<[u8; 8]>::from_elem(0, count / BUCKET + 2),
            Vec::new(),
        );
        let number = |bucket: &Range<usize>| bucket.start.div_ceil(BUCKET);
        // A slot tries its other bucket once the near one is as full as the average. At the same
        // size they all fit where they were.
        let usual_room = match count == self.count() {
            true => 0,
            false => BUCKET.saturating_sub((live * BUCKET).div_ceil(count.max(1))),
        };
        kept.for_each(|(position, slot)| {
            // A bucket is the same share of the way through a layout of any size. Keeping a slot
            // near where it was writes memory in order, which is several times as fast.
            let distance = |bucket: &Range<usize>| {
                ((bucket.start + BUCKET / 2) * self.count()).abs_diff(position * count)
            };
            let buckets = reach(slot[0], count);
            let nearer = usize::from(distance(&buckets[1]) < distance(&buckets[0]));
            let (near, far) = (&buckets[nearer], &buckets[1 - nearer]);
            let room =
                |bucket: &Range<usize>| bucket.len().saturating_sub(filled[number(bucket)].into());
            let bucket = if room(near) > usual_room || room(near) >= room(far) {
                near
            } else {
                far
            };
            if room(bucket) == 0 || slot[0] & PERMANENT != 0 {
                late.push(slot);
            } else {
                put(
                    bytes,
                    bucket.start + usize::from(filled[number(bucket)]),
                    &slot,
                );
                filled[number(bucket)] += 1;
            }
        });
        let mut total = Placed::default();
        for (number, slots) in late.chunks(1).chain([new]).enumerate() {
            let mut placed = Slots::<W>(bytes).place(slots, now);
            // One that was there before must stay, even in a bucket that has its share.
            if placed.has_lost_permanent && number < late.len() {
                placed = Placed::default();
                Slots::<W>(bytes).place_newcomers(slots, BUCKET, now, &mut placed);
            }
            placed
                .positions
                .iter()
                .for_each(|&(position, number)| put(bytes, position, &slots[number]));
            (total.overflows, total.forgotten) = (
                total.overflows + placed.overflows,
                total.forgotten + placed.forgotten,
            );
            total.has_lost_permanent |= placed.has_lost_permanent;
        }
        total
    }
}
