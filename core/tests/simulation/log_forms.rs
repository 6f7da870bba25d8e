//! The shape of a stored sliding window, read from its bytes.

use cellgate_core::memory::{MemoryKey, Value};
use std::ops::Range;

pub const BLOCK_SIZE: usize = 64;
/// A log of more blocks is never copied.
pub const MOST_COPIED_BLOCKS: usize = 8192;

const HEADER_SIZE: usize = 4;
const HAS_LOCKS: u8 = 0x80;
const LOCKS_SIZE: usize = 33;
const HEAD_SIZE: usize = 32;
const TABLE_SIZE: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Form {
    pub size: usize,
    pub is_ring: bool,
    /// Room for blocks.
    pub slots: usize,
    /// A ring's occupied slots, oldest first.
    pub runs: Vec<Range<usize>>,
}

impl Form {
    pub fn of(key: &MemoryKey) -> Form {
        let Value::String(bytes) = &key.value else {
            return Form::default();
        };
        let locks = if bytes[3] & HAS_LOCKS == 0 {
            0
        } else {
            LOCKS_SIZE
        };
        let log = bytes.get(HEADER_SIZE + locks + HEAD_SIZE..);
        let (table, blocks) = match log.unwrap_or(&[0]) {
            [0, blocks @ ..] => (&[][..], blocks),
            [1, rest @ ..] => rest.split_at(TABLE_SIZE),
            _ => panic!("a log is packed or a ring"),
        };
        assert_eq!(blocks.len() % BLOCK_SIZE, 0);
        let number = |bytes: &[u8]| u32::from_le_bytes(bytes.try_into().unwrap()) as usize;
        let run = |run: &[u8]| number(&run[..4])..number(&run[..4]) + number(&run[4..]);
        Form {
            size: bytes.len(),
            is_ring: !table.is_empty(),
            slots: blocks.len() / BLOCK_SIZE,
            runs: table
                .chunks(8)
                .map(run)
                .filter(|run| !run.is_empty())
                .collect(),
        }
    }

    pub fn blocks(&self) -> usize {
        match self.is_ring {
            true => self.runs.iter().map(Range::len).sum(),
            false => self.slots,
        }
    }

    /// Whether newer blocks lie before older ones.
    pub fn is_wrapped(&self) -> bool {
        !self.runs.is_sorted_by_key(|run| run.start)
    }
}
