//! The module under valgrind. This takes the system's own server, whose allocator is a shared
//! library that valgrind can replace.

use crate::hostile::{Hostile, Tally};
use crate::suite::{self, exercise, load_command, unload, with_rules};
use cellgate_testkit::workload::{assert_spent, spend};
use cellgate_testkit::{Server, library};
use std::fs;

/// Runs `work` on a server, and returns valgrind's findings: bad accesses, and every block that
/// is still allocated at exit. Each is XML with its stack.
fn findings(work: impl FnOnce(&Server)) -> Vec<String> {
    let report = tempfile::NamedTempFile::new().unwrap();
    let mut server = with_rules()
        .program("redis-server")
        .under(&[
            "valgrind",
            "--soname-synonyms=somalloc=libjemalloc*",
            "--leak-check=full",
            "--show-leak-kinds=all",
            // Names the frames of a library that has been unloaded.
            "--keep-debuginfo=yes",
            "--num-callers=30",
            "--xml=yes",
            &format!("--xml-file={}", report.path().display()),
        ])
        // Gives propagated writes somewhere to go.
        .config("appendonly yes")
        .start();
    work(&server);
    server.shutdown();
    let xml = fs::read_to_string(report.path()).unwrap();
    assert!(xml.contains("</valgrindoutput>"), "valgrind must finish");
    xml.split("<error>").skip(1).map(String::from).collect()
}

fn is_bad_access(finding: &str) -> bool {
    !finding.contains("<kind>Leak_")
}

/// Who asked for a block, if the module did for its own use.
#[derive(PartialEq)]
enum Owner {
    Rust,
    ServerString,
}

/// The server keeps some of what it allocates during a module's call, such as a larger table.
fn owner(finding: &str) -> Option<Owner> {
    let (servers_frames, _) = finding.split_once(library().file_name()?.to_str()?)?;
    let has = |function: &str| servers_frames.contains(&format!("<fn>{function}"));
    if has("RM_CreateString") || has("RM_HashGet") {
        return Some(Owner::ServerString);
    }
    // The allocating functions of the API leave no frame of their own when they are optimised.
    let allocates = has("zmalloc") || has("zrealloc") || has("zcalloc");
    let is_direct = !has("RM_") || has("RM_Alloc") || has("RM_ScanCursorCreate");
    (allocates && is_direct).then_some(Owner::Rust)
}

/// After the unload, a block of the module's own is a leak even if a stale pointer reaches it.
fn is_leak(finding: &str) -> bool {
    let name = library().file_name().unwrap().to_str().unwrap();
    owner(finding).is_some() || finding.contains("Leak_DefinitelyLost") && finding.contains(name)
}

#[test]
fn valgrind_sees_what_a_loaded_module_holds() {
    let findings = findings(|server| server.client().check("CL.THROTTLE k 1 1 60"));
    let owners: Vec<_> = findings.iter().filter_map(|found| owner(found)).collect();
    // The rules, and the arguments that are kept for propagation.
    assert!(owners.contains(&Owner::Rust));
    assert!(owners.contains(&Owner::ServerString));
}

#[test]
fn valgrind_finds_no_leak_and_no_bad_access() {
    let findings = findings(|server| {
        spend(&mut server.client(), "");
        let mut hostile = Hostile::new(9);
        for _ in 0..2 {
            exercise(server);
            let mut client = server.client();
            for _ in 0..60 {
                hostile.run(&mut client, 100, &mut Tally::default());
            }
            unload(&mut client);
            let load = load_command(server, library());
            fs::write(
                server.rules_path(),
                suite::rules() + "  - resource: /bare\n",
            )
            .unwrap();
            client.check(&format!("{load} => ERR"));
            fs::write(server.rules_path(), suite::rules()).unwrap();
            client.check(&load);
            assert_spent(&mut client, "");
        }
        let mut client = server.client();
        client.check("FLUSHALL SYNC");
        unload(&mut client);
    });
    let is_fault = |found: &&str| is_bad_access(found) || is_leak(found);
    let faults: Vec<_> = findings
        .iter()
        .map(String::as_str)
        .filter(is_fault)
        .map(summary)
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

fn summary(finding: &str) -> String {
    let tags = ["<what>", "<auxwhat>", "<text>", "<fn>"];
    let is_telling = |line: &&str| tags.iter().any(|tag| line.contains(tag));
    let lines: Vec<_> = finding.lines().filter(is_telling).collect();
    lines.join("\n")
}
