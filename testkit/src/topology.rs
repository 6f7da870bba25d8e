//! A server's place among others.

use crate::{Server, wait_until};
use std::ops::Range;

pub const SLOTS: usize = 16_384;

impl Server {
    #[track_caller]
    pub fn add_slots(&self, slots: Range<usize>) {
        let slots: String = slots.map(|slot| format!(" {slot}")).collect();
        self.client()
            .check(&format!("CLUSTER ADDSLOTS{slots} => OK"));
    }

    #[track_caller]
    pub fn wait_until_cluster_is_up(&self) {
        let mut client = self.client();
        wait_until("the cluster is up", || {
            let info = client.run("CLUSTER INFO").to_string();
            info.contains("cluster_state:ok")
        });
    }

    /// Makes a cluster of this node alone.
    #[track_caller]
    pub fn serve_every_slot(&self) {
        self.add_slots(0..SLOTS);
        self.wait_until_cluster_is_up();
    }

    #[track_caller]
    pub fn wait_until_linked_to_primary(&self) {
        let mut client = self.client();
        wait_until("the replica is in sync", || {
            client.info("master_link_status") == "up"
        });
    }
}
