//! A [`Host`] in this process's memory.

use crate::base::error::Result;
use crate::base::time::{Instant, MILLISECOND};
use crate::commands::{Access, Host};
use crate::store::{Content, Expiry, Keyspace, Plan, Visitor, Write};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Missing,
    String(Vec<u8>),
    Hash(BTreeMap<Vec<u8>, Vec<u8>>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemoryKey {
    pub value: Value,
    pub expiry: Expiry,
}

impl MemoryKey {
    pub fn has_expired(&self, now: Instant) -> bool {
        self.expiry
            .is_some_and(|at| at < (now.0 / MILLISECOND.0) as i64)
    }
}

#[derive(Default)]
pub struct Memory {
    pub now: Instant,
    /// An expired key stays until it is next opened, or swept.
    pub keys: HashMap<Vec<u8>, MemoryKey>,
    /// What commands take for the share of memory in use.
    pub used: f32,
    /// For new tables, in place of a random one.
    pub secret: Option<[u64; 2]>,
    /// The names of the open keys, and spare buffers.
    open: Vec<Vec<u8>>,
}

impl Memory {
    /// Frees the keys that have expired or been deleted.
    pub fn sweep(&mut self) {
        self.keys
            .retain(|_, key| key.value != Value::Missing && !key.has_expired(self.now));
    }

    fn hash(&self, key: usize) -> Option<&BTreeMap<Vec<u8>, Vec<u8>>> {
        if let Value::Hash(fields) = self.value(key) {
            Some(fields)
        } else {
            None
        }
    }

    fn value(&self, key: usize) -> &Value {
        self.keys
            .get(&self.open[key])
            .map_or(&Value::Missing, |key| &key.value)
    }
}

impl Host for Memory {
    fn now(&mut self) -> Instant {
        self.now
    }

    fn open(&mut self, args: &[&[u8]], positions: &[usize], _: Access) -> Result<()> {
        self.open
            .resize(self.open.len().max(positions.len()), Vec::new());
        for (name, &position) in self.open.iter_mut().zip(positions) {
            args[position].clone_into(name);
            if let Some(key) = self
                .keys
                .get_mut(name)
                .filter(|key| key.has_expired(self.now))
            {
                *key = MemoryKey::default();
            }
        }
        Ok(())
    }
}

impl Keyspace for Memory {
    fn content(&self, key: usize) -> Content<'_> {
        match self.value(key) {
            Value::Missing => Content::Missing,
            Value::String(bytes) => Content::String(bytes),
            Value::Hash(fields) => Content::Hash {
                fields: fields.len(),
            },
        }
    }

    fn field(&self, key: usize, name: &[u8]) -> Option<Vec<u8>> {
        self.hash(key)?.get(name).cloned()
    }

    fn scan(&self, key: usize, visit: Visitor) -> Result<()> {
        for (name, value) in self.hash(key).into_iter().flatten() {
            if !visit(name, value)? {
                break;
            }
        }
        Ok(())
    }

    fn memory_used(&self, _more: usize) -> f32 {
        self.used
    }

    fn secret(&self) -> [u64; 2] {
        self.secret
            .unwrap_or_else(|| [0, 1].map(|half| RandomState::new().hash_one(half)))
    }

    fn write(&mut self, key: usize, write: &Write, plan: &Plan) -> Result<()> {
        let name = &self.open[key];
        let key = match self.keys.get_mut(name) {
            Some(key) => key,
            None => self.keys.entry(name.clone()).or_default(),
        };
        match (write, &mut key.value) {
            (Write::Set { value, expiry }, _) => {
                (key.value, key.expiry) = (Value::String(plan[value].into()), expiry.at)
            }
            (Write::Patch { parts, expiry }, Value::String(bytes)) => {
                bytes.resize(bytes.len().max(plan.length(write)), 0);
                plan.parts(parts)
                    .for_each(|(offset, part)| bytes[offset..][..part.len()].copy_from_slice(part));
                key.expiry = expiry.map_or(key.expiry, |expiry| expiry.at);
            }
            (Write::Patch { .. }, _) => unreachable!("only a string is patched"),
            (Write::Delete, _) => *key = MemoryKey::default(),
        }
        Ok(())
    }
}
