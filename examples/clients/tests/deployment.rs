//! What an example runs against: one server, or a cluster of three primaries.

use cellgate_testkit::{Reply, SLOTS, Server};
use std::ops::Range;

const PRIMARIES: usize = 3;

pub struct Deployment {
    /// An example's first argument.
    pub mode: &'static str,
    pub nodes: Vec<Server>,
}

impl Deployment {
    pub fn server() -> Deployment {
        let nodes = vec![Server::start()];
        Deployment {
            mode: "server",
            nodes,
        }
    }

    pub fn cluster() -> Deployment {
        let builder = Server::builder().config("cluster-enabled yes");
        let nodes: Vec<_> = (0..PRIMARIES).map(|_| builder.clone().start()).collect();
        for (index, node) in nodes.iter().enumerate() {
            node.add_slots(slots_of(index));
            let meet = format!("CLUSTER MEET 127.0.0.1 {} => OK", nodes[0].port());
            node.client().check(&meet);
        }
        nodes.iter().for_each(Server::wait_until_cluster_is_up);
        Deployment {
            mode: "cluster",
            nodes,
        }
    }

    /// Runs a command on the node that has its first argument.
    pub fn run(&self, line: &str) -> Reply {
        let mut index = 0;
        if self.nodes.len() > 1 {
            let key = line.split(' ').nth(1).unwrap();
            let slot = self.nodes[0].client().call(&["CLUSTER", "KEYSLOT", key]);
            let is_owner = |&node: &usize| slots_of(node).contains(&(slot.int() as usize));
            index = (0..PRIMARIES).find(is_owner).unwrap();
        }
        self.nodes[index].client().run(line)
    }

    /// Every node decided calls, and each call went straight to its node.
    pub fn assert_direct_routing(&self) {
        for node in &self.nodes {
            let mut client = node.client();
            assert!(client.run("CL.STATS").field("allowed").int() > 0);
            let info = client.run("INFO everything").to_string();
            for detour in ["errorstat_MOVED", "cmdstat_command|getkeys"] {
                assert!(!info.contains(detour), "{}: {detour}", self.mode);
            }
        }
    }
}

fn slots_of(node: usize) -> Range<usize> {
    (SLOTS * node).div_ceil(PRIMARIES)..(SLOTS * (node + 1)).div_ceil(PRIMARIES)
}
