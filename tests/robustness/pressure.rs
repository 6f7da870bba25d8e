//! A server that is short of memory.

use crate::suite::{from_lua, is_error, run_all, used_memory, with_rules, write_calls};
use cellgate_testkit::workload::{ALGORITHMS, assert_spent, lasting, spend};
use cellgate_testkit::{Client, Reply, script, wait_until};

const MEGABYTE: i64 = 1 << 20;

fn leave_room_for(client: &mut Client, bytes: i64) -> i64 {
    let limit = used_memory(client) + bytes;
    client.check(&format!("CONFIG SET maxmemory {limit}"));
    limit
}

/// Stays over `maxmemory` whatever the server's buffers do.
fn fill(client: &mut Client) {
    client.check(&format!("SETRANGE ballast {} x", 8 * MEGABYTE));
    leave_room_for(client, -4 * MEGABYTE);
}

#[test]
fn over_maxmemory_existing_keys_are_still_decided() {
    let server = with_rules().start();
    let mut client = server.client();
    spend(&mut client, "");
    // A sliding window needs no new entry for a charge within its resolution.
    let arguments = |name| match name {
        "SLIDINGWINDOW" => "3 10000d RESOLUTION 10000d".into(),
        _ => lasting(name, 3),
    };
    let clause = |name| format!("all:{name} {name} {}", arguments(name));
    let single = |name| format!("CL.{name} {name} {}", arguments(name));
    let mut calls = ALGORITHMS.map(single).to_vec();
    calls.push(format!("CL.ALL {}", ALGORITHMS.map(clause).join(" AND ")));
    run_all(&mut client, calls.clone());
    client.check("CL.CHECK user user AND ip ip RULE /long/search => 0 80 79 -1 *");

    fill(&mut client);

    assert_spent(&mut client, "");
    for call in calls {
        client.check(&format!(
            "{call} => 0 3 1 * *\n{call} => 0 3 0 * *\n{call} => 1 3 0 * *"
        ));
    }
    client.check(
        "CL.CHECK user user AND ip ip RULE /long/search => 0 80 78 -1 *
         CL.CHECK user user -2 AND ip ip -2 RULE /long/search => 0 80 80 -1 0
         CL.TOKENBUCKET TOKENBUCKET 3 1 1d -1 => 0 3 1 -1 *
         CL.TOKENBUCKET new 3 1 1d 0 => 0 3 3 -1 0
         CL.TOKENBUCKET new 3 1 1d 4 => 1 3 3 -1 0
         CL.OVERRIDE spent:exempt DENY 1d => OK
         CL.OVERRIDE spent:banned CLEAR => 1
         CL.OVERRIDE spent:banned-user CLEAR => 1
         CL.INSPECT THROTTLE
         CL.STATS
         CL.RELOAD",
    );
}

#[test]
fn over_maxmemory_a_new_or_larger_value_gets_oom_and_nothing_changes() {
    let server = with_rules().start();
    let mut client = server.client();
    run_all(&mut client, write_calls("old:"));
    client.check("CL.FIXEDWINDOW spent 1 1d");
    let mut calls = write_calls("new:");
    calls.extend(ALGORITHMS.map(|name| format!("CL.OVERRIDE old:{name} DENY 1d")));
    calls.extend(
        [
            "CL.ALL old:THROTTLE THROTTLE 99 1 1d AND new:key FIXEDWINDOW 1 1d",
            "CL.CHECK old:user user AND new:key ip RULE /long/search",
            "CL.CHECK old:user user RULE /once",
            "CL.OVERRIDE old:user ALLOW 1d",
            "CL.FIXEDWINDOW spent 1 1d PENALTY 1h",
        ]
        .map(String::from),
    );
    fill(&mut client);
    let before = client.digest();

    for call in &calls {
        client.check(&format!("{call} => OOM"));
        let reply = client.call(&from_lua(&script::split(call)));
        assert!(reply.matches("OOM"), "{call} from Lua: {reply}");
    }

    assert_eq!(client.digest(), before);
    client.check("DEL ballast");
    wait_until("there is room", || !is_error(&client.run("SET room 1")));
    run_all(&mut client, calls);
}

#[test]
fn over_maxmemory_a_sliding_window_stops_growing() {
    let server = with_rules().start();
    let mut client = server.client();
    let call = "CL.SLIDINGWINDOW k 1000000000 1d";
    client.check(call);
    fill(&mut client);
    let (length, mut charged) = (client.run("STRLEN k").int(), 1);
    wait_until("the window needs more room", || {
        let reply = client.run(call);
        charged += i64::from(!is_error(&reply));
        reply.matches("OOM")
    });
    assert!(client.run("STRLEN k").int() <= length);
    assert_eq!(client.run("CL.INSPECT k").field("used").int(), charged);
}

#[test]
fn new_keys_cannot_push_the_server_past_maxmemory() {
    let server = with_rules().start();
    let mut client = server.client();
    run_all(&mut client, write_calls("warm:"));
    let limit = leave_room_for(&mut client, MEGABYTE);
    let mut has_met_the_limit = false;
    // Unchecked, these keys would take several megabytes.
    for round in 0..3000 {
        let calls = write_calls(&format!("{round}:"));
        let commands: Vec<_> = calls.iter().map(|call| script::split(call)).collect();
        let replies = client.pipeline(&commands);
        has_met_the_limit |= replies.iter().any(|reply| reply.matches("OOM"));
    }
    assert!(has_met_the_limit);
    assert!(used_memory(&mut client) < limit + MEGABYTE / 2);
}

#[test]
fn an_evicting_policy_gives_no_oom() {
    // Nothing is evicted while a script runs, so its later calls find the server over the limit.
    const FLOOD: &str = "for n = 1, 30000 do redis.call('CL.THROTTLE', 'lua:' .. n, 1, 1, 600) end";
    for policy in ["allkeys-lru", "volatile-ttl"] {
        let config = format!("maxmemory-policy {policy}");
        let server = with_rules().config(&config).start();
        let mut client = server.client();
        leave_room_for(&mut client, MEGABYTE);
        for round in 0..1500 {
            run_all(&mut client, write_calls(&format!("{round}:")));
        }
        assert_ne!(client.info("evicted_keys"), "0");
        assert_eq!(client.call(&["EVAL", FLOOD, "0"]), Reply::Nil);
    }
}

#[test]
fn a_million_short_lived_keys_expire_and_their_memory_returns() {
    /// Ten keys a round.
    const MAKE_KEYS: &str = "
        for n = ARGV[1] * 1000, ARGV[1] * 1000 + 999 do
            redis.call('CL.THROTTLE', 'a' .. n, 4, 1, 1)
            redis.call('CL.TOKENBUCKET', 'b' .. n, 5, 1, 1)
            redis.call('CL.LEAKYBUCKET', 'c' .. n, 5, 1, 1)
            redis.call('CL.FIXEDWINDOW', 'd' .. n, 5, 1)
            redis.call('CL.SLIDINGWINDOW', 'e' .. n, 5, 1)
            redis.call('CL.SLIDINGCOUNTER', 'f' .. n, 5, 1)
            redis.call('CL.ALL', 'g' .. n, 'THROTTLE', 4, 1, 1, 'AND', 'h' .. n, 'FIXEDWINDOW', 5, 1)
            redis.call('CL.CHECK', 'i' .. n, 'user', 'RULE', '/dynamic')
            redis.call('CL.OVERRIDE', 'j' .. n, 'DENY', 1)
            redis.call('CL.THROTTLE', 'j' .. n, 4, 1, 1)
        end";
    let config = "hz 100\nactive-expire-effort 10\nslowlog-log-slower-than -1";
    let server = with_rules().config(config).start();
    let mut client = server.client();
    let make_keys = |client: &mut Client, batch: u32| {
        let reply = client.call(&["EVAL", MAKE_KEYS, "0", &batch.to_string()]);
        assert_eq!(reply, Reply::Nil);
    };
    // The server keeps a histogram for each command that it has run.
    make_keys(&mut client, 0);
    client.check("FLUSHALL SYNC\nDEBUG SET-ACTIVE-EXPIRE 0\nDBSIZE\nINFO");
    let before = used_memory(&mut client);

    (0..100).for_each(|batch| make_keys(&mut client, batch));
    client.check("DBSIZE => 1000000");
    let peak = used_memory(&mut client);
    client.check("DEBUG SET-ACTIVE-EXPIRE 1");

    // In steps, so that the deadline is for progress and not for the whole.
    for left in (0..10).rev().map(|tenths| tenths * 100_000) {
        wait_until("keys expire", || client.run("DBSIZE").int() <= left);
    }
    wait_until("the memory is back", || {
        used_memory(&mut client) < before + MEGABYTE / 4
    });
    let after = used_memory(&mut client);
    println!("used_memory: {before} before, {peak} at the peak, {after} after");
}
