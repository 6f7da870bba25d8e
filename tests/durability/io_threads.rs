//! A server hands calls to its I/O threads only under load, so turning them on is not enough.

use crate::fixture::{count, node};
use crate::traffic::Traffic;
use cellgate_testkit::wait_until;

/// A thread that asked the module for the keys of CL.ALL would race with the main thread to
/// propagate its writes.
#[test]
fn calls_that_io_threads_read_are_counted_and_propagated_exactly() {
    let server = node()
        .config("appendonly yes")
        .config("cluster-enabled yes")
        .config("io-threads 2")
        .config("io-threads-do-reads yes")
        .start();
    server.serve_every_slot();
    let client = &mut server.client();
    // Only Valkey has this setting. It makes the threads spin, so it is not on for long.
    client.run("CONFIG SET io-threads-always-active yes");
    let traffic = Traffic::start(&server, "{a}");
    wait_until("the threads have read many calls", || {
        // The callers then all become ready at once, which wakes the threads of Redis 6 and 7.
        client.check("DEBUG SLEEP 0.002");
        count(client, "io_threaded_reads_processed") >= 5000
    });
    let ledgers = traffic.stop();
    client.run("CONFIG SET io-threads-always-active no");
    client.check("DEBUG LOADAOF => OK");
    ledgers.iter().for_each(|ledger| ledger.assert_kept(client));
}
