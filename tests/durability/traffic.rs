//! Callers that keep a server busy while something happens to it.

use crate::fixture::{assert_intact, catch_up, churn, populate};
use crate::ledger::{HIGH_LIMIT, Ledger, Unanswered};
use cellgate_testkit::{Server, script, wait_until};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

/// Redis 6.2 to 7.4 use two I/O threads only while four clients or more await a reply.
const CALLERS: usize = 6;

#[derive(Default)]
struct Progress {
    rounds: [AtomicU32; CALLERS],
    must_stop: AtomicBool,
}

pub struct Traffic {
    progress: Arc<Progress>,
    callers: [JoinHandle<Ledger>; CALLERS],
}

impl Traffic {
    /// Each caller has keys of its own, and goes on until `stop` or until the server dies.
    pub fn start(server: &Server, prefix: &str) -> Traffic {
        let progress = Arc::new(Progress::default());
        let caller = |number: usize| {
            let (mut client, progress) = (server.client(), progress.clone());
            let mut ledger = Ledger::new(&format!("{prefix}{number}:"), HIGH_LIMIT, number as u64);
            thread::spawn(move || {
                let mut send = |line: &str| {
                    let reply = client.try_call(&script::split(line));
                    reply.map_err(|_| Unanswered)
                };
                while !progress.must_stop.load(SeqCst) && ledger.round(&mut send).is_ok() {
                    progress.rounds[number].fetch_add(1, SeqCst);
                }
                ledger
            })
        };
        let callers = std::array::from_fn(caller);
        let traffic = Traffic { progress, callers };
        traffic.wait_for_rounds(10);
        traffic
    }

    pub fn wait_for_rounds(&self, more: u32) {
        let counters = self.progress.rounds.each_ref();
        for (rounds, goal) in counters.map(|rounds| (rounds, rounds.load(SeqCst) + more)) {
            wait_until("the callers make progress", || rounds.load(SeqCst) >= goal);
        }
    }

    pub fn stop(self) -> [Ledger; CALLERS] {
        self.progress.must_stop.store(true, SeqCst);
        self.callers.map(|caller| caller.join().unwrap())
    }
}

/// What a primary had granted when it was killed.
pub struct Crash {
    prefix: String,
    replicated: [Ledger; CALLERS],
    recent: [Ledger; CALLERS],
}

impl Crash {
    /// Fills `primary`, lets `replicas` catch up, and kills it under more traffic.
    pub fn of(primary: &mut Server, replicas: &[Server], prefix: &str) -> Crash {
        populate(&mut primary.client(), prefix);
        let replicated = Traffic::start(primary, &format!("{prefix}replicated:")).stop();
        for replica in replicas {
            catch_up(primary, replica);
        }
        let traffic = Traffic::start(primary, &format!("{prefix}recent:"));
        primary.kill();
        Crash {
            prefix: prefix.into(),
            replicated,
            recent: traffic.stop(),
        }
    }

    #[track_caller]
    pub fn assert_survived_by(&self, successor: &Server) {
        let client = &mut successor.client();
        assert_intact(client, &self.prefix);
        for (replicated, recent) in self.replicated.iter().zip(&self.recent) {
            replicated.assert_kept(client);
            recent.assert_not_overcharged(client);
        }
        churn(client, &self.prefix, 1);
        assert_intact(client, &self.prefix);
    }
}
