//! The commands.

use super::{Command, Handler, Keys, Role, arguments, limits, operate};
use cellgate_core::algorithms::{self, Algorithm};
use cellgate_core::syntax::{all_key_positions, check_key_positions};
use std::ffi::CStr;

const fn limit(
    name: &'static CStr,
    algorithm: &'static Algorithm,
    summary: &'static CStr,
) -> Command {
    let handler = Handler::Limit(algorithm);
    Command {
        name,
        summary,
        complexity: c"O(1)",
        role: Role::Write,
        keys: Keys::Written,
        handler,
    }
}

pub static COMMANDS: &[Command] = &[
    limit(
        c"cl.throttle",
        &algorithms::THROTTLE,
        c"Limits a rate with GCRA, as redis-cell does.",
    ),
    limit(
        c"cl.tokenbucket",
        &algorithms::TOKEN_BUCKET,
        c"Takes from a bucket that refills continuously.",
    ),
    limit(
        c"cl.leakybucket",
        &algorithms::LEAKY_BUCKET,
        c"Takes the next slot in a queue that drains evenly.",
    ),
    limit(
        c"cl.fixedwindow",
        &algorithms::FIXED_WINDOW,
        c"Counts against a limit that resets with each window.",
    ),
    Command {
        complexity: c"O(log N) amortised, where N is the number of entries in the window",
        ..limit(
            c"cl.slidingwindow",
            &algorithms::SLIDING_WINDOW,
            c"Limits the units in any span of a window, exactly.",
        )
    },
    limit(
        c"cl.slidingcounter",
        &algorithms::SLIDING_COUNTER,
        c"Approximates a sliding window in constant memory.",
    ),
    Command {
        name: c"cl.all",
        summary: c"Charges several limits, or none if one refuses.",
        complexity: c"O(N), where N is the number of clauses",
        role: Role::Write,
        keys: Keys::Found(|args, report| all_key_positions(args).for_each(report)),
        handler: Handler::Other(limits::all, arguments::ALL),
    },
    Command {
        name: c"cl.check",
        summary: c"Charges the limits of a rule, or none if one refuses.",
        complexity: c"O(N), where N is the number of limits that apply",
        role: Role::Write,
        keys: Keys::Found(|args, report| check_key_positions(args).for_each(report)),
        handler: Handler::Other(limits::check, arguments::CHECK),
    },
    Command {
        name: c"cl.override",
        summary: c"Bans or exempts a key, or ends its override and penalties.",
        complexity: c"O(1); O(N) to clear a subject that has usage under N rules",
        role: Role::Write,
        keys: Keys::Written,
        handler: Handler::Other(operate::set_override, arguments::OVERRIDE),
    },
    Command {
        name: c"cl.inspect",
        summary: c"Returns a key's algorithm, usage and locks.",
        complexity: c"O(1); O(N) for a subject that has usage under N rules",
        role: Role::Read,
        keys: Keys::Read,
        handler: Handler::Other(operate::inspect, arguments::INSPECT),
    },
    Command {
        name: c"cl.reload",
        summary: c"Reads this node's rules file again.",
        complexity: c"O(N), where N is the size of the file",
        role: Role::Admin,
        keys: Keys::None,
        handler: Handler::Other(operate::reload, &[]),
    },
    Command {
        name: c"cl.rules",
        summary: c"Returns this node's rules, their scales and the file's digest.",
        complexity: c"O(N), where N is the number of rules returned",
        role: Role::Watch,
        keys: Keys::None,
        handler: Handler::Other(operate::rules, arguments::RULES),
    },
    Command {
        name: c"cl.scale",
        summary: c"Multiplies a rule's amounts on this node for a while.",
        complexity: c"O(1)",
        role: Role::Admin,
        keys: Keys::None,
        handler: Handler::Other(operate::scale, arguments::SCALE),
    },
    Command {
        name: c"cl.report",
        summary: c"Reports load to a dynamic rule on this node.",
        complexity: c"O(N), where N is the number of metrics",
        role: Role::Admin,
        keys: Keys::None,
        handler: Handler::Other(operate::report, arguments::REPORT),
    },
    Command {
        name: c"cl.stats",
        summary: c"Returns this node's counters.",
        complexity: c"O(N), where N is the number of rules",
        role: Role::Watch,
        keys: Keys::None,
        handler: Handler::Other(operate::stats, &[]),
    },
    Command {
        name: c"cl.top",
        summary: c"Returns the keys that this node has refused most.",
        complexity: c"O(1)",
        role: Role::Admin,
        keys: Keys::None,
        handler: Handler::Other(operate::top, arguments::TOP),
    },
];
