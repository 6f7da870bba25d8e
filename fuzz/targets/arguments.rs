//! The command grammar. An input is a script: a command on each line, with its name less the
//! `CL.` and its words split at spaces, or a number of milliseconds by which the clock moves.

#![no_main]

use cellgate_core::syntax::{self, Args};
use cellgate_core::time::MILLISECOND;
use cellgate_fuzz::{RULES, checked_call};
use cellgate_testkit::Simulated;
use libfuzzer_sys::fuzz_target;
use std::cell::RefCell;

/// In 2262. A Linux clock cannot be set any later.
const LATEST: u64 = i64::MAX as u64;

thread_local! {
    /// Kept between inputs, because reading the rules takes longer than most scripts.
    static SERVER: RefCell<Simulated> = RefCell::new(Simulated::with_rules(RULES));
}

fuzz_target!(|script: &[u8]| SERVER.with_borrow_mut(|server| run(server, script)));

fn run(server: &mut Simulated, script: &[u8]) {
    let mut rules_changed = false;
    for line in script.split(|&byte| byte == b'\n') {
        if let Some(step) = clock_step(line) {
            server.now = server.now.saturating_add_signed(step).min(LATEST);
            continue;
        }
        let command = [b"CL.", line].concat();
        // A tab stands for the line feed that an argument could not hold otherwise.
        let untab = |&byte: &u8| if byte == b'\t' { b'\n' } else { byte };
        let command: Vec<_> = command.iter().map(untab).collect();
        let words: Vec<_> = command.split(|&byte| byte == b' ').collect();
        let name = words[0].to_ascii_uppercase();
        rules_changed |= matches!(&name[..], b"CL.SCALE" | b"CL.REPORT");

        let args = &words[1..];
        let declared = match &name[..] {
            b"CL.ALL" => declared_by_all(args),
            b"CL.CHECK" => declared_by_check(args),
            b"CL.TOP" => {
                let _ = syntax::top_count(args);
                continue;
            }
            _ => args.iter().take(1).copied().collect(),
        };
        for changed in checked_call(server, &words).1 {
            assert!(
                declared.contains(&words[changed]),
                "wrote an undeclared key"
            );
        }
    }
    if rules_changed {
        *server = Simulated::with_rules(RULES);
    }
    server.keys.clear();
    server.now = Simulated::START;
}

fn clock_step(line: &[u8]) -> Option<i64> {
    let milliseconds: i64 = str::from_utf8(line).ok()?.parse().ok()?;
    Some(milliseconds.saturating_mul(MILLISECOND as i64))
}

/// The keys that the server would check against ACLs and slots.
fn declared<'a>(args: &Args<'a>, positions: impl Iterator<Item = usize>) -> Vec<&'a [u8]> {
    let positions: Vec<_> = positions.take(args.len() + 2).collect();
    assert!(positions.is_sorted_by(|a, b| a < b), "{positions:?}");
    assert!(positions.iter().all(|&at| at <= args.len()));
    let keys = positions.into_iter().filter_map(|at| args.get(at));
    keys.copied().collect()
}

fn declared_by_all<'a>(args: &Args<'a>) -> Vec<&'a [u8]> {
    let declared = declared(args, syntax::all_key_positions(args));
    if let Ok(call) = syntax::all(args) {
        let opened: Vec<_> = call.key_positions.iter().map(|&at| args[at]).collect();
        let named: Vec<_> = call.clauses.iter().map(|clause| clause.key).collect();
        assert_eq!(opened, declared);
        assert_eq!(named, declared);
    }
    declared
}

fn declared_by_check<'a>(args: &Args<'a>) -> Vec<&'a [u8]> {
    let declared = declared(args, syntax::check_key_positions(args));
    if let Ok(call) = syntax::check(args) {
        let opened: Vec<_> = call.key_positions.iter().map(|&at| args[at]).collect();
        let named: Vec<_> = call.clauses.iter().map(|it| opened[it.key]).collect();
        assert!(opened.iter().all(|key| declared.contains(key)));
        assert_eq!(named, declared);
    }
    declared
}
