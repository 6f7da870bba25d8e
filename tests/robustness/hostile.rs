//! Seeded random commands, valid and malformed, among writes that damage the same keys.

use crate::suite::{ADMIN_CALLS, WATCH_CALLS, Words, show, with_rules};
use cellgate_testkit::script::split;
use cellgate_testkit::workload::{ALGORITHMS, Windows, Workload, assert_spent, spend};
use cellgate_testkit::{Client, Reply};
use fastrand::Rng;

const NUMBERS: &str = "0 1 -1 2 -0 +7 1000000 4294967296 9007199254740990 9007199254740991 \
    -9007199254740991 9007199254740992 9223372036854775807 -9223372036854775808 \
    18446744073709551616 0.001 0.0009 .5 1. 1e9 nan inf 1ms 1mo 36525d 36526d 3155760000";
const WORDS: &str = r#""" AND RULE TIER MS PEEK FORCE UPTO PENALTY DETAIL PARTIAL ALIGN TZ WITHIN
    RESOLUTION DENY ALLOW CLEAR FOREVER THROTTLE SLIDINGWINDOW user ip global pro cpu /dynamic
    FOR IP SIZE ID KEEP SETTLE EXPLAIN LIMIT FROM WARMUP SCALE PAUSE CONCURRENCY ::/0 5/day 2026-01-31
    /long/orders /long/* * UTC Pacific/Apia ../../etc %s%n \x00 \x0d\x0a \xff\xfe 分钟"#;
const OTHER_KEYS: [&str; 7] = ["user", "ip", "global", "table", "named", "chat", "leases"];
/// Seldom damaged, so that it grows into a ring that is edited in place.
const LONG_WINDOW: &str = "long-window";

pub struct Hostile {
    random: Rng,
    valid: Workload,
    numbers: Words,
    words: Words,
}

/// How the module's commands were answered.
#[derive(Debug, Default)]
pub struct Tally {
    allowed: usize,
    refused: usize,
    invalid: usize,
    wrong_type: usize,
}

impl Hostile {
    pub fn new(seed: u64) -> Hostile {
        Hostile {
            random: Rng::with_seed(seed),
            valid: Workload::new(seed, "", Windows::Mixed),
            numbers: split(NUMBERS),
            words: split(WORDS),
        }
    }

    /// Sends `count` commands in one pipeline, and checks what can be known of each reply.
    pub fn run(&mut self, client: &mut Client, count: usize, tally: &mut Tally) {
        let commands: Vec<_> = (0..count).map(|_| self.command()).collect();
        for (command, reply) in commands.iter().zip(client.pipeline(&commands)) {
            let is_sound = !command[0].starts_with(b"CL.") || tally.count(&reply);
            assert!(is_sound, "{}\n    got {reply}", show(command));
        }
    }

    fn command(&mut self) -> Words {
        match self.random.u32(..100) {
            0..55 => self.valid_call(),
            55..85 => self.malformed_call(),
            85..92 => self.damage(),
            // Without these, every key would soon be damaged for good.
            _ => vec!["DEL".into(), self.key()],
        }
    }

    fn valid_call(&mut self) -> Words {
        split(&match self.random.u32(..1000) {
            0..2 => self.pick(&ADMIN_CALLS).into(),
            2 => self.pick(&WATCH_CALLS).into(),
            3..20 => self.pick(&ADMIN_CALLS[1..3]).into(),
            20..30 => "CL.CHECK user:0 user RULE /dynamic".into(),
            30..70 => format!("CL.SLIDINGWINDOW {LONG_WINDOW} 1000000 1m"),
            _ => self.valid.next().unwrap(),
        })
    }

    fn malformed_call(&mut self) -> Words {
        let mut words = self.valid_call();
        // The long window would seldom survive a change of its parameters.
        words.retain(|word| word != LONG_WINDOW.as_bytes());
        for _ in 0..self.random.u32(1..4) {
            if words.len() == 1 {
                words.push(self.word());
            }
            let (at, other) = (1..words.len(), 1..words.len());
            let (at, other) = (self.random.usize(at), self.random.usize(other));
            match self.random.u32(..12) {
                0 => drop(words.remove(at)),
                1 => words.truncate(at),
                2 => words.swap(at, other),
                3 => words.extend_from_within(at..),
                4 => words.insert(at, self.word()),
                5 => words[at] = self.word(),
                6 => words[0] = format!("CL.{}", self.pick(&ALGORITHMS)).into(),
                // An extreme number in place of a number often gets past the parser.
                _ => {
                    let is_number =
                        |word: &&mut Vec<u8>| word.first().is_some_and(u8::is_ascii_digit);
                    if let Some(word) = words[at..].iter_mut().find(is_number) {
                        word.clone_from(self.random.choice(&self.numbers).unwrap());
                    }
                }
            }
        }
        words
    }

    fn damage(&mut self) -> Words {
        let (key, bytes) = (self.key(), self.bytes());
        let mut below = |end: u32| self.random.u32(..end).to_string().into_bytes();
        let (near, middle, far) = (below(64), below(256), below(4096));
        match self.random.u32(..2000) {
            0 => vec!["SETRANGE".into(), LONG_WINDOW.into(), near, bytes],
            1..20 => vec!["SETRANGE".into(), LONG_WINDOW.into(), far, bytes],
            20..30 => vec!["DEL".into(), LONG_WINDOW.into()],
            30..200 => vec!["SET".into(), key, self.forged_value()],
            200..900 => vec!["SETRANGE".into(), key, near, bytes],
            900..1000 => vec!["APPEND".into(), key, bytes],
            1000..1050 => vec!["HSET".into(), key, "cellgate".into(), self.forged_value()],
            1050..1100 => vec!["HSET".into(), key, self.word(), bytes],
            1100..1600 => vec!["SETRANGE".into(), key, middle, bytes],
            1600..1800 => vec!["RENAME".into(), key, self.key()],
            _ => vec!["PERSIST".into(), key],
        }
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        self.random.choice(choices).unwrap()
    }

    /// One of the workload's keys.
    fn key(&mut self) -> Vec<u8> {
        let kind = self.pick(&[&ALGORITHMS[..], &OTHER_KEYS].concat());
        format!("{}:{}", kind.to_lowercase(), self.random.u32(..3)).into()
    }

    fn word(&mut self) -> Vec<u8> {
        match self.random.u32(..8) {
            0 => self.bytes(),
            1 => self.key(),
            2 | 3 => self.random.choice(&self.numbers).unwrap().clone(),
            _ => self.random.choice(&self.words).unwrap().clone(),
        }
    }

    /// Runs of 0x00 and 0xff make the smallest and largest stored numbers.
    fn bytes(&mut self) -> Vec<u8> {
        let mut bytes = vec![0; self.random.choice([1, 1, 1, 2, 8]).unwrap()];
        match self.random.u32(..4) {
            0 => {}
            1 => bytes.fill(0xff),
            _ => self.random.fill(&mut bytes),
        }
        bytes
    }

    /// A time of any size, or a real header before random bytes.
    fn forged_value(&mut self) -> Vec<u8> {
        if self.random.bool() {
            return self.random.u64(..).to_string().into();
        }
        let tag = self
            .random
            .choice([0, 1, 2, 3, 4, 5, 6, 7, 0x10, 0x11, 0x12, 0x7f])
            .unwrap();
        let flags = self.random.choice([0, 0, 0x80, 0x80, 0xc0, 0x20]).unwrap();
        let mut value = vec![0xc1, b'G', self.random.u8(1..=2), tag | flags];
        for _ in 0..self.random.u32(..24) {
            value.extend(self.bytes());
        }
        value
    }
}

impl Tally {
    /// Returns whether the reply is one that the module may give.
    fn count(&mut self, reply: &Reply) -> bool {
        use Reply::{Error, Int, List};
        match reply {
            Error(message) if message.starts_with("WRONGTYPE") => self.wrong_type += 1,
            Error(message) => {
                self.invalid += 1;
                return message.starts_with("ERR") && !message.contains("internal error");
            }
            List(fields) => {
                if let [
                    Int(limited),
                    Int(limit),
                    Int(left),
                    Int(retry),
                    Int(reset),
                    ..,
                ] = fields[..]
                {
                    self.allowed += usize::from(limited == 0);
                    self.refused += usize::from(limited == 1);
                    let waits_are_sound = retry >= -1 && reset >= -1;
                    return waits_are_sound && (0..=limit).contains(&left);
                }
            }
            _ => {}
        }
        true
    }
}

/// Unlike the time on the clock, this does not grow when the machine is busy.
fn cpu_seconds(client: &mut Client) -> f64 {
    let info = client.run("INFO cpu").to_string();
    let fields = info
        .lines()
        .filter_map(|line| line.split_once("_main_thread:"));
    fields.map(|(_, value)| value.parse::<f64>().unwrap()).sum()
}

#[test]
fn a_million_random_commands_crash_nothing_and_none_is_slow() {
    const BATCH: usize = 1000;
    /// For a whole batch, which takes about a hundredth of it.
    const MOST_CPU_SECONDS: f64 = 1.0;
    let config = "slowlog-log-slower-than 200\nslowlog-max-len 100000";
    let server = with_rules().config(config).start();
    let mut client = server.client();
    spend(&mut client, "");
    let (mut hostile, mut tally) = (Hostile::new(5), Tally::default());
    let (mut cpu, mut costliest) = (cpu_seconds(&mut client), 0.0);

    for batch in 0..1_000_000 / BATCH {
        hostile.run(&mut client, BATCH, &mut tally);
        let earlier = std::mem::replace(&mut cpu, cpu_seconds(&mut client));
        costliest = f64::max(costliest, cpu - earlier);
        assert!(costliest < MOST_CPU_SECONDS, "batch {batch}: {costliest} s");
    }

    assert!(costliest > 0.0, "the server must report its CPU time");
    assert!(!server.log().contains("panicked"), "{}", server.log());
    assert_spent(&mut client, "");
    // A generator that got only errors, or none, would show nothing.
    let counts = [
        tally.allowed,
        tally.refused,
        tally.invalid,
        tally.wrong_type,
    ];
    assert!(counts.iter().all(|&count| count > 20_000), "{tally:?}");
    println!("{tally:?}\ncostliest batch: {costliest:.4} s of CPU");
    print_slowest_call(&mut client);
}

fn print_slowest_call(client: &mut Client) {
    let log = client.run("SLOWLOG GET 100000");
    let entries = log.list().iter().map(Reply::list);
    let ours = entries.filter(|entry| entry[3].to_string().starts_with("CL."));
    if let Some(slowest) = ours.max_by_key(|entry| entry[2].int()) {
        println!("slowest by the clock: {} µs, {}", slowest[2], slowest[3]);
    }
}
