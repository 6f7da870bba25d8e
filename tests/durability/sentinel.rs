//! A failover that Sentinel decides on and carries out.

use crate::fixture::{assert_mirrors, catch_up, node, replica_of};
use crate::traffic::Crash;
use cellgate_testkit::{Server, wait_until};

#[test]
fn spent_callers_stay_spent_and_bans_stay_after_a_sentinel_failover() {
    let mut primary = node().start();
    let replicas = [(); 2].map(|()| replica_of(&primary).start());
    for replica in &replicas {
        catch_up(&primary, replica);
    }
    let sentinel = Server::builder()
        .sentinel()
        .config(&format!(
            "sentinel monitor limits 127.0.0.1 {} 1",
            primary.port()
        ))
        .config("sentinel failover-timeout limits 10000")
        .start();
    let sentinel = &mut sentinel.client();
    wait_until("Sentinel has heard from both replicas", || {
        let known = sentinel.run("SENTINEL REPLICAS limits");
        let known = known.list().iter();
        let linked = known.filter(|replica| replica.field("master-link-status").matches("ok"));
        linked.count() == replicas.len()
    });

    let crash = Crash::of(&mut primary, &replicas, "");
    // Only now, so that a busy machine cannot cause a failover of its own.
    sentinel.check("SENTINEL SET limits down-after-milliseconds 2000 => OK");
    let mut successor = None;
    wait_until("Sentinel names a new primary", || {
        let address = sentinel.run("SENTINEL GET-MASTER-ADDR-BY-NAME limits");
        let is_named = |replica: &Server| address.matches(&format!("* {}", replica.port()));
        successor = replicas.iter().position(is_named);
        successor.is_some()
    });
    sentinel.check("SENTINEL SET limits down-after-milliseconds 60000 => OK");

    let successor = successor.unwrap();
    crash.assert_survived_by(&replicas[successor]);
    assert_mirrors(&replicas[successor], &replicas[1 - successor]);
}
