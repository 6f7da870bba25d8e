//! What an example runs against: one server, or a cluster of three primaries.

use cellgate_testkit::{Reply, Server, wait_until};

const SLOTS: usize = 16_384;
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
            let slots = (0..SLOTS).filter(|&slot| owner(slot) == index);
            let slots: String = slots.map(|slot| format!(" {slot}")).collect();
            let meet = format!("CLUSTER MEET 127.0.0.1 {}", nodes[0].port());
            for command in [format!("CLUSTER ADDSLOTS{slots}"), meet] {
                assert_eq!(node.client().run(&command).to_string(), "OK");
            }
        }
        for node in &nodes {
            let mut client = node.client();
            wait_until("the cluster is up", || {
                let info = client.run("CLUSTER INFO").to_string();
                info.contains("cluster_state:ok")
            });
        }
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
            index = owner(slot.int() as usize);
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

fn owner(slot: usize) -> usize {
    slot * PRIMARIES / SLOTS
}
