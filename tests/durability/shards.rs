//! A cluster of three primaries with a replica each, and a client that follows its redirections.

use crate::fixture::{catch_up, node};
use cellgate_testkit::{Client, Reply, SLOTS, Server, wait_until};
use std::collections::HashMap;

/// Hash tags that lie in the first, the second and the third primary's slots.
pub const TAGS: [&str; 3] = ["{b}", "{c}", "{a}"];
/// Long enough that a busy machine causes no failover.
pub const PATIENT_TIMEOUT_MS: u32 = 60_000;

pub struct Shards {
    pub primaries: [Server; 3],
    pub replicas: [Server; 3],
}

impl Shards {
    pub fn start() -> Shards {
        let builder = node()
            .config("cluster-enabled yes")
            .config(&format!("cluster-node-timeout {PATIENT_TIMEOUT_MS}"))
            .config("cluster-replica-validity-factor 0");
        let three = || [(); 3].map(|()| builder.clone().start());
        let shards = Shards {
            primaries: three(),
            replicas: three(),
        };
        shards.assign_slots();
        shards.introduce();
        for (primary, replica) in shards.pairs() {
            let follow = format!("CLUSTER REPLICATE {} => OK", id(primary));
            replica.client().check(&follow);
        }
        for (primary, replica) in shards.pairs() {
            catch_up(primary, replica);
        }
        for node in shards.nodes() {
            node.wait_until_cluster_is_up();
            wait_for_listing(node, "slave ", 3);
        }
        shards
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Server> {
        self.primaries.iter().chain(&self.replicas)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&Server, &Server)> {
        self.primaries.iter().zip(&self.replicas)
    }

    fn assign_slots(&self) {
        for (epoch, node) in (1..).zip(self.nodes()) {
            let set_epoch = format!("CLUSTER SET-CONFIG-EPOCH {epoch} => OK");
            node.client().check(&set_epoch);
        }
        for (third, primary) in self.primaries.iter().enumerate() {
            primary.add_slots(SLOTS * third / 3..SLOTS * (third + 1) / 3);
        }
    }

    /// Each meets each, which is quicker than gossip.
    fn introduce(&self) {
        for (position, node) in self.nodes().enumerate() {
            for other in self.nodes().take(position) {
                let meet = format!("CLUSTER MEET 127.0.0.1 {} => OK", other.port());
                node.client().check(&meet);
            }
        }
        for node in self.nodes() {
            wait_for_listing(node, "master - ", 6);
        }
    }
}

/// Waits until `count` lines of the node's `CLUSTER NODES` have `words`.
fn wait_for_listing(node: &Server, words: &str, count: usize) {
    let mut client = node.client();
    wait_until(&format!("{count} nodes are listed as '{words}'"), || {
        let nodes = client.run("CLUSTER NODES").to_string();
        nodes.matches(words).count() == count
    });
}

pub fn id(node: &Server) -> String {
    node.client().run("CLUSTER MYID").to_string()
}

pub fn slot(node: &Server, key: &str) -> i64 {
    node.client().call(&["CLUSTER", "KEYSLOT", key]).int()
}

/// The reply that sends a call on `key` to `owner`.
pub fn moved(key: &str, owner: &Server) -> String {
    format!("MOVED {} 127.0.0.1:{}", slot(owner, key), owner.port())
}

/// Sends each call to the node that the last `MOVED` named.
pub struct Router {
    clients: HashMap<u16, Client>,
    current: u16,
    pub times_asked: u32,
}

impl Router {
    pub fn new(shards: &Shards) -> Router {
        let connect = |node: &Server| (node.port(), node.client());
        Router {
            clients: shards.nodes().map(connect).collect(),
            current: shards.primaries[0].port(),
            times_asked: 0,
        }
    }

    pub fn run(&mut self, line: &str) -> Reply {
        let mut reply = Reply::Nil;
        wait_until("the nodes agree on who has the slot", || {
            reply = self.client(self.current).run(line);
            if let Some(port) = redirection(&reply, "ASK") {
                self.times_asked += 1;
                self.client(port).check("ASKING");
                reply = self.client(port).run(line);
            }
            let owner = redirection(&reply, "MOVED");
            self.current = owner.unwrap_or(self.current);
            owner.is_none() && redirection(&reply, "ASK").is_none()
        });
        reply
    }

    fn client(&mut self, port: u16) -> &mut Client {
        self.clients.get_mut(&port).expect("a node of this cluster")
    }
}

fn redirection(reply: &Reply, kind: &str) -> Option<u16> {
    let Reply::Error(error) = reply else {
        return None;
    };
    error.strip_prefix(kind)?.rsplit(':').next()?.parse().ok()
}
