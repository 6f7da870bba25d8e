//! Arguments that are huge, or that hold the bytes which end a reply or a log line.

use crate::suite::{Words, every_call, is_error, show, unload, with_rules};
use cellgate_testkit::script::split;
use cellgate_testkit::{Client, Reply, Server, library};
use std::fs;

const MOST_BYTES: usize = 1 << 20;
/// Would pass for a reply, or for a line of the log or of INFO, if it got out unescaped.
const LINE_BREAKS: &str = "a\r\n+forged\r\nforged:1\n";

/// Each command, with each position after its name.
fn every_position() -> impl Iterator<Item = (Words, usize)> {
    let mut calls = every_call("");
    // Two clauses have every kind of position that six have.
    calls.retain(|call| !call.starts_with("CL.ALL"));
    calls.push("CL.ALL a THROTTLE 1 1 60 AND b FIXEDWINDOW 1 60 MS".into());
    calls.into_iter().flat_map(|call| {
        let words = split(&call);
        (1..words.len()).map(move |position| (words.clone(), position))
    })
}

/// Sends `argument` from where it is, because copies of it would take most of the test's time.
fn call_with(client: &mut Client, words: &Words, position: usize, argument: &[u8]) -> Reply {
    let mut send = |bytes: &[u8]| client.connection.send_packed_command(bytes).unwrap();
    send(format!("*{}\r\n", words.len()).as_bytes());
    for (at, word) in words.iter().enumerate() {
        let word = if at == position { argument } else { word };
        send(format!("${}\r\n", word.len()).as_bytes());
        send(word);
        send(b"\r\n");
    }
    client.connection.recv_response().unwrap().into()
}

#[test]
fn a_100_mb_argument_in_any_position_gets_a_short_error() {
    let server = with_rules().start();
    let (mut client, huge) = (server.client(), vec![b'1'; 100 << 20]);
    let (before, logged) = (client.digest(), server.log().len());
    for (words, position) in every_position() {
        let expected = format!("ERR argument {position} must be at most {MOST_BYTES} bytes");
        let reply = call_with(&mut client, &words, position, &huge);
        assert_eq!(reply, Reply::Error(expected), "{}", show(&words));
    }
    assert_eq!(client.digest(), before);
    assert_eq!(server.log().len(), logged);
}

#[test]
fn the_largest_argument_is_read_and_never_echoed_whole() {
    let server = with_rules().start();
    let mut client = server.client();
    for (words, position) in every_position() {
        for byte in [b'1', 0xff] {
            let reply = call_with(&mut client, &words, position, &vec![byte; MOST_BYTES]);
            let text = reply.to_string();
            let is_sound = text.len() < 500 && !text.contains("must be at most 1048576");
            assert!(is_sound, "{} at {position}: {text:.600}", show(&words));
        }
        client.check("FLUSHALL");
    }
    let (throttle, name) = (split("CL.THROTTLE k 0 1 60"), vec![b'k'; MOST_BYTES + 1]);
    assert!(call_with(&mut client, &throttle, 1, &name[1..]).matches("0 1 0 -1 60"));
    assert!(call_with(&mut client, &throttle, 1, &name).matches("ERR argument 1"));
}

#[test]
fn a_call_takes_1024_arguments_and_64_clauses() {
    let server = with_rules().start();
    let options = |count| format!("CL.THROTTLE k 0 1 60{}", " PEEK".repeat(count));
    let clauses = |count, rest| {
        let clauses: Vec<_> = (0..count).map(|key| format!("{key} {rest}")).collect();
        clauses.join(" AND ")
    };
    server.client().check(&format!(
        "{} => 0 1 0 -1 60
         {} => ERR a call takes at most 1024 arguments
         {} => ERR a call takes at most 1024 arguments
         CL.ALL {} => ERR a call takes at most 64 clauses
         CL.CHECK {} RULE /once => ERR a call takes at most 64 clauses
         DBSIZE => 0",
        options(1020),
        options(1021),
        options(100_000),
        clauses(65, "FIXEDWINDOW 1 60"),
        clauses(65, "user"),
    ));
}

/// Fails the test unless the command gets exactly one reply, with no control byte in an error.
#[track_caller]
fn call_in_step(client: &mut Client, words: Words) -> Reply {
    let shown = show(&words);
    let mut replies = client.pipeline(&[words, split("ECHO in-step")]);
    assert!(replies[1].matches("in-step"), "{shown}: {replies:?}");
    let reply = replies.swap_remove(0);
    let is_broken = is_error(&reply) && reply.to_string().contains(char::is_control);
    assert!(!is_broken, "{shown}: {reply:?}");
    reply
}

#[track_caller]
fn assert_no_line_is_forged(server: &Server) {
    let info = server.client().run("INFO everything").to_string();
    for text in [server.log(), info.replace("\r\n", "\n")] {
        assert!(!text.contains(['\r', '\0']), "{text}");
        let is_forged = |line: &str| line.trim_start_matches('+').starts_with("forged");
        assert!(!text.lines().any(is_forged), "{text}");
    }
}

#[test]
fn line_breaks_and_nul_in_any_argument_break_no_reply() {
    let server = with_rules().start();
    for mut client in [server.client(), server.resp3_client()] {
        for (words, position) in every_position() {
            for tail in [LINE_BREAKS, "\r", "\n", "\0end"] {
                let mut words = words.clone();
                words[position].extend(tail.as_bytes());
                let message = call_in_step(&mut client, words).to_string();
                // A NUL must not cut a message short either.
                assert!(!message.contains("\\0") || message.contains("\\0end'"));
            }
        }
    }
    // Nor may it end a word early.
    server.client().check(
        r"CL.THROTTLE n\x00a 0 1 1d => 0 1 0 -1 86400
          CL.THROTTLE n\x00b 0 1 1d => 0 1 0 -1 86400
          CL.THROTTLE n 0\x00 1 1d => ERR max_burst
          CL.FIXEDWINDOW n 1 1d TZ UTC\x00 => ERR the zone
          CL.CHECK n user RULE /once\x00 => ERR",
    );
    assert_no_line_is_forged(&server);
}

#[test]
fn line_breaks_and_nul_in_a_rules_names_break_no_reply_and_no_log_line() {
    let name = format!("{LINE_BREAKS}\0end");
    // Rust's escapes for these characters are also YAML's.
    let rule = format!("rules:\n  - resource: {name:?}\n    limit: {{user: 1/day}}\n");
    let server = Server::builder().rules(&rule).start();
    let mut client = server.client();
    let mut run = |line: &str| {
        let named = |word: &str| word.replace("NAME", &name).into_bytes();
        call_in_step(&mut client, line.split(' ').map(named).collect())
    };
    assert!(run("CL.CHECK NAME user RULE NAME").matches("0 1 0 -1 *"));
    assert!(run("CL.CHECK NAME user RULE NAME").matches("1 1 0 * *"));
    assert!(run("CL.CHECK NAME ip RULE NAME").matches("ERR"));
    assert!(run("CL.REPORT NAME cpu 1").matches("ERR"));
    for line in ["CL.RULES NAME", "CL.STATS", "CL.TOP", "CL.INSPECT NAME"] {
        assert!(run(line).to_string().contains(&name), "{line}");
    }
    for bad_rule in [
        "{resource: NAME, limit: {user: 2/day}}",
        "{resource: /a, NAME: 1}",
        "{resource: /a, limit: {user: NAME}}",
        "{resource: /a, limit: {NAME: 0}}",
        "{resource: /a, limit: {user: {rate: 1/day, algorithm: NAME}}}",
        "{resource: /a, limit: {user: {rate: 1/month, tz: NAME}}}",
        "{resource: /a, limit: {user: 1/day}, tiers: {NAME: 1}}",
    ] {
        let bad_rule = bad_rule.replace("NAME", &format!("{name:?}"));
        fs::write(server.rules_path(), format!("{rule}  - {bad_rule}\n")).unwrap();
        assert!(run("CL.RELOAD").matches("ERR rules file"), "{bad_rule}");
    }
    assert!(server.log().contains("forged"));
    assert_no_line_is_forged(&server);
}

#[test]
fn line_breaks_and_nul_in_a_path_break_no_reply_and_no_log_line() {
    let server = with_rules().start();
    let mut client = server.client();
    unload(&mut client);
    let path = format!("{}/{LINE_BREAKS}", server.dir().display());
    let mut load = |option: &str, path: &str| {
        let words = ["MODULE", "LOAD", library().to_str().unwrap(), option, path];
        call_in_step(&mut client, words.map(Vec::from).into())
    };
    assert!(load("rules-file", &path).matches("ERR"));
    assert!(load(LINE_BREAKS, &path).matches("ERR"));
    fs::copy(server.rules_path(), &path).unwrap();
    assert!(load("rules-file", &format!("{path}\0end")).matches("ERR"));
    assert!(load("rules-file", &path).matches("OK"));
    fs::remove_file(&path).unwrap();
    assert!(call_in_step(&mut client, split("CL.RELOAD")).matches("ERR rules file"));
    let log = server.log();
    let quoting = log.lines().filter(|line| line.contains("+forged"));
    assert_eq!(quoting.count(), 5, "{log}");
    assert_no_line_is_forged(&server);
}
