//! The commands on keys in memory, with a clock that the test moves.

use crate::{Reply, script};
use cellgate_core::algorithms::Algorithm;
use cellgate_core::memory::{MemoryKey, Value};
use cellgate_core::rules::Rules;
use cellgate_core::syntax::{self, Args, Style};
use cellgate_core::time::{MILLISECOND, Nanos, SECOND};
use cellgate_core::{Decision, Error, Mode, OverrideAction, Plan, Report, Result, Verdict};
use std::collections::HashMap;

pub struct Simulated {
    pub now: Nanos,
    pub keys: HashMap<Vec<u8>, MemoryKey>,
    pub rules: Rules,
    /// Of the latest call that was decided.
    pub plan: Plan,
}

impl Default for Simulated {
    fn default() -> Simulated {
        Simulated::with_rules("rules: []")
    }
}

impl Simulated {
    /// Friday 2027-01-15 08:00:00 UTC.
    pub const START: Nanos = 1_800_000_000 * SECOND;

    #[track_caller]
    pub fn with_rules(file: &str) -> Simulated {
        let rules = Rules::parse(file.as_bytes(), Simulated::START).unwrap();
        Simulated {
            now: Simulated::START,
            keys: HashMap::new(),
            rules,
            plan: Plan::new(),
        }
    }

    #[track_caller]
    pub fn reload(&mut self, file: &str) {
        let old = std::mem::replace(
            &mut self.rules,
            Rules::parse(file.as_bytes(), self.now).unwrap(),
        );
        self.rules.inherit(old, self.now);
    }

    /// See [`script::check`].
    #[track_caller]
    pub fn check(&mut self, lines: &str) {
        script::check(lines, |line| self.run(line));
    }

    /// Besides the module's commands: `PTTL`, `PERSIST`, `EXISTS`, and `sleep`, which moves the
    /// clock by a number of seconds that may be negative.
    pub fn run(&mut self, line: &str) -> Reply {
        let words = script::split(line);
        self.call(&words.iter().map(Vec::as_slice).collect::<Vec<_>>())
    }

    pub fn call(&mut self, args: &Args) -> Reply {
        let name = String::from_utf8_lossy(args[0]).to_ascii_lowercase();
        let reply = match name.strip_prefix("cl.") {
            Some(name) => self.module_command(name, &args[1..]),
            None => Ok(self.other_command(&name, args[1])),
        };
        reply.unwrap_or_else(|error| Reply::Error(error.to_string()))
    }

    /// As a server would find it: gone if it has expired.
    pub fn key(&mut self, name: &[u8]) -> &mut MemoryKey {
        let key = self.keys.entry(name.to_vec()).or_default();
        if key
            .expiry
            .is_some_and(|at| at < (self.now / MILLISECOND) as i64)
        {
            *key = MemoryKey::default();
        }
        key
    }

    fn other_command(&mut self, name: &str, arg: &[u8]) -> Reply {
        let now = (self.now / MILLISECOND) as i64;
        Reply::Int(match name {
            "sleep" => {
                let seconds: f64 = str::from_utf8(arg).unwrap().parse().unwrap();
                self.now = self
                    .now
                    .saturating_add_signed((seconds * 1e6).round() as i64 * 1000);
                0
            }
            "persist" => self.key(arg).expiry.take().is_some().into(),
            "exists" => (self.key(arg).value != Value::Missing).into(),
            "pttl" if self.key(arg).value == Value::Missing => -2,
            "pttl" => self.key(arg).expiry.map_or(-1, |at| at - now),
            _ => panic!("{name} is not simulated"),
        })
    }

    fn module_command(&mut self, name: &str, args: &Args) -> Result<Reply> {
        let now = self.now;
        let first = || {
            args.first()
                .copied()
                .ok_or_else(|| Error::invalid("a key is missing"))
        };
        Ok(match name {
            "all" => {
                let call = syntax::all(args)?;
                let verdict = self.decide(args, &call.key_positions, |_, keys, plan| {
                    cellgate_core::decide_all(&call.clauses, keys, now, plan)
                })?;
                verdict_reply(&verdict, &call.style)
            }
            "check" => {
                let call = syntax::check(args)?;
                let checked = self.decide(args, &call.key_positions, |rules, keys, plan| {
                    rules.check(&call, keys, now, plan)
                })?;
                verdict_reply(&checked.verdict, &call.style)
            }
            "override" => {
                let action = first().and_then(|_| syntax::override_action(&args[1..]))?;
                let changed = self.decide(args, &[0], |_, keys, plan| {
                    cellgate_core::apply_override(action, &keys[0], now, plan)
                })?;
                if action == OverrideAction::Clear {
                    Reply::Int(changed.into())
                } else {
                    ok()
                }
            }
            "inspect" => cellgate_core::inspect(self.key(first()?), now)?.into(),
            "rules" => Rules::describe(Some(&mut self.rules), first().ok(), now).into(),
            "scale" => self
                .rules
                .set_scale(&syntax::scale(args)?, now)
                .map(|()| ok())?,
            "report" => Reply::Int(
                self.rules
                    .report(&syntax::report(args)?, now)?
                    .thousandths() as i64,
            ),
            _ => {
                let call = syntax::single(Algorithm::named(name.as_bytes())?, args)?;
                let decision = self.decide(args, &[0], |_, keys, plan| {
                    cellgate_core::decide_one(&call.clause, &keys[0], now, plan)
                })?;
                let taken =
                    (call.clause.request.mode == Mode::UpTo).then_some(decision.taken as i64);
                fields_reply(&decision, &call.style, taken.map(Reply::Int))
            }
        })
    }

    fn decide<T>(
        &mut self,
        args: &Args,
        positions: &[usize],
        decide: impl FnOnce(&mut Rules, &[MemoryKey], &mut Plan) -> Result<T>,
    ) -> Result<T> {
        let keys: Vec<_> = positions
            .iter()
            .map(|&at| std::mem::take(self.key(args[at])))
            .collect();
        let outcome = decide(&mut self.rules, &keys, &mut self.plan);
        for (number, (mut key, &at)) in keys.into_iter().zip(positions).enumerate() {
            if outcome.is_ok() {
                key.commit(&self.plan, number);
            }
            self.keys.insert(args[at].to_vec(), key);
        }
        outcome
    }
}

fn ok() -> Reply {
    Reply::Text("OK".into())
}

fn fields_reply(
    decision: &Decision,
    style: &Style,
    extra: impl IntoIterator<Item = Reply>,
) -> Reply {
    Reply::List(
        decision
            .fields(style.unit)
            .map(Reply::Int)
            .into_iter()
            .chain(extra)
            .collect(),
    )
}

fn verdict_reply(verdict: &Verdict, style: &Style) -> Reply {
    let clauses = verdict
        .clauses
        .iter()
        .map(|clause| fields_reply(clause, style, []));
    let detail = [
        Reply::Int(verdict.deciding as i64),
        Reply::List(clauses.collect()),
    ];
    fields_reply(
        &verdict.decision,
        style,
        detail.into_iter().filter(|_| style.detail),
    )
}

impl From<Report> for Reply {
    fn from(report: Report) -> Reply {
        match report {
            Report::Nil => Reply::Nil,
            Report::Integer(number) => Reply::Int(number),
            Report::Text(bytes) => Reply::Text(bytes),
            Report::List(items) => Reply::List(items.into_iter().map(Reply::from).collect()),
            Report::Map(entries) => {
                let pair =
                    |(name, value): (String, Report)| [Reply::Text(name.into()), value.into()];
                Reply::List(entries.into_iter().flat_map(pair).collect())
            }
        }
    }
}
