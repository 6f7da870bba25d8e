//! Stored values are untrusted: any client can write to a key.

use crate::formats::{RULES, fixtures, stored};
use cellgate_core::memory::{MemoryKey, Value};
use cellgate_testkit::{Reply, Simulated};

/// Every cut, one byte more, and each byte with each bit flipped, cleared and filled.
fn damaged(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let cuts = (0..bytes.len()).map(|length| bytes[..length].to_vec());
    let changes = (0..bytes.len()).flat_map(move |at| {
        let values = (0..8).map(move |bit| bytes[at] ^ 1 << bit).chain([0, 0xff]);
        values.map(move |value| [&bytes[..at], &[value], &bytes[at + 1..]].concat())
    });
    cuts.chain(changes).chain([[bytes, b"0"].concat()])
}

fn damaged_values(value: &Value) -> Vec<Value> {
    match value {
        Value::String(bytes) => damaged(bytes).map(Value::String).collect(),
        Value::Hash(fields) => {
            let with = |name: &Vec<u8>, bytes| {
                Value::Hash(
                    fields
                        .clone()
                        .into_iter()
                        .chain([(name.clone(), bytes)])
                        .collect(),
                )
            };
            let each = fields
                .iter()
                .flat_map(|(name, bytes)| damaged(bytes).map(move |bytes| (name, bytes)));
            each.map(|(name, bytes)| with(name, bytes)).collect()
        }
        Value::Missing => unreachable!(),
    }
}

#[test]
fn a_damaged_value_gives_wrongtype_or_a_decision() {
    let mut limiter = Simulated::with_rules(RULES);
    for fixture in fixtures() {
        let calls = fixture
            .means
            .lines()
            .map(|line| line.split("=>").next().unwrap().trim());
        let calls: Vec<_> = calls
            .chain(["CL.INSPECT k", "CL.OVERRIDE k DENY 5"])
            .collect();
        for value in damaged_values(&stored(fixture.name)) {
            limiter.now = Simulated::START;
            *limiter.key(b"k") = MemoryKey {
                value,
                expiry: None,
            };
            for call in &calls {
                let before = limiter.key(b"k").clone();
                match limiter.run(call) {
                    Reply::Error(error) => {
                        assert!(
                            error.starts_with("WRONGTYPE"),
                            "{call}: {error} on {before:?}"
                        );
                        assert_eq!(*limiter.key(b"k"), before, "{call}");
                    }
                    Reply::List(reply) if !call.contains("INSPECT") => {
                        assert!(
                            (0..=reply[1].int()).contains(&reply[2].int()),
                            "{call} on {before:?}"
                        );
                    }
                    _ => {}
                }
                if let Value::String(bytes) = &limiter.key(b"k").value {
                    assert!(bytes.len() < 2000, "{call} on {before:?}");
                }
            }
        }
    }
}
