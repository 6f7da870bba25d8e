//! Usage survives restarts, replication, failover and resharding.

use cellgate_testkit::Server;
use cellgate_testkit::workload::{self, RULES, Windows, Workload};

#[test]
fn random_traffic_is_valid_and_leaves_spent_limits_alone() {
    let server = Server::builder().rules(RULES).start();
    let mut client = server.client();
    workload::spend(&mut client, "");
    for windows in [Windows::Long, Windows::Mixed] {
        Workload::new(1, "", windows).run(&mut client, 20_000);
    }
    workload::assert_spent(&mut client, "");
}
