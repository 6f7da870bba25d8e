//! A subject as format version 1 stored it: a hash, which its next write turns into a string.
//!
//! A marker field tells ours from an application's. It holds the override and the number of other
//! fields, so that a hash which an application has since written to is left alone.

use super::field::{Field, Scope, write_record_head};
use super::keyspace::{Content, Keyspace};
use super::plan::LimitId;
use super::value::{self, Value};
use crate::base::codec::{Reader, ensure, words};
use crate::base::error::{Error, Result};
use crate::base::time::{Instant, SECOND};
use crate::policy::{Locks, Term};

const MARKER: &[u8] = b"cellgate";
const MAX_VERSION_1_FIELDS: u64 = 32_768;
const MAX_FIELD_SIZE: usize = 256 << 10;

pub(crate) struct Hash<'a> {
    keys: &'a dyn Keyspace,
    key: usize,
    /// Besides the marker.
    pub count: usize,
    /// The fields that have been fetched, as a string would hold them.
    pub fetched: Vec<u8>,
}

impl<'a> Hash<'a> {
    pub fn open(
        keys: &'a dyn Keyspace,
        key: usize,
        fields: usize,
        now: Instant,
    ) -> Result<(Hash<'a>, Option<Locks>)> {
        let marker = keys.field(key, MARKER).ok_or(Error::WrongType)?;
        let mut value = Value::default();
        value.load(Content::String(&marker), now)?;
        let [counted, _unused_at] = words(value.body)?;
        ensure(
            value.tag == value::MARKER
                && counted == fields as u64 - 1
                && counted <= MAX_VERSION_1_FIELDS,
        )?;
        Ok((
            Hash {
                keys,
                key,
                count: fields - 1,
                fetched: Vec::new(),
            },
            value.locks,
        ))
    }

    pub fn fetch(&mut self, scope: &Scope) -> Result<()> {
        let name = [
            if scope.shadow { b"s" } else { b"e" },
            scope.dimension,
            &[0],
            scope.rule,
        ]
        .concat();
        let value = self.keys.field(self.key, &name);
        value.map_or(Ok(()), |value| {
            convert(&name, &value, &mut Vec::new(), &mut self.fetched)
        })
    }

    /// So many of the fields, as a string would hold them.
    pub fn first(&self, mut count: usize) -> Result<Vec<u8>> {
        let (mut records, mut out) = (Vec::new(), Vec::new());
        self.keys.scan(self.key, &mut |name, value| {
            if name != MARKER {
                convert(name, value, &mut records, &mut out)?;
                count -= 1;
            }
            Ok(count > 0)
        })?;
        Ok(out)
    }
}

/// `records` is an empty buffer to work in.
fn convert(name: &[u8], value: &[u8], records: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
    let mut parts = name.splitn(2, |&byte| byte == 0);
    let (Some([kind @ (b'e' | b's'), dimension @ ..]), Some(rule)) = (parts.next(), parts.next())
    else {
        return Err(Error::WrongType);
    };
    ensure(value.len() <= MAX_FIELD_SIZE)?;
    let mut reader = Reader(value);
    let penalty = if reader.flag()? {
        Term::read(&mut reader)?
    } else {
        Term::default()
    };
    let mut unused_at = penalty.end().0;
    while !reader.0.is_empty() {
        let id = LimitId {
            tag: reader.uint::<1>()? as u8,
            length: reader.uint::<8>()?,
        };
        unused_at = unused_at.max(reader.uint::<8>()?);
        let size = reader.uint::<3>()? as usize;
        write_record_head(id, size, records);
        records.extend_from_slice(reader.bytes(size)?);
    }
    let scope = Scope {
        shadow: *kind == b's',
        dimension,
        rule,
    };
    let field = Field {
        scope,
        penalty,
        drained_by: unused_at.div_ceil(SECOND.0),
        records: &[],
    };
    field.write_head(records.len(), out);
    out.append(records);
    Ok(())
}
