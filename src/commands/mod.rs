//! What a command is. `table` has a row for each, which feeds registration, key lookup, ACL
//! categories, `COMMAND DOCS` and dispatch.

mod arguments;
mod limits;
mod operate;
mod table;

pub use arguments::{Argument, ArgumentKind};
pub use table::COMMANDS;

use crate::api::{Args, Context};
use cellgate_core::algorithms::Algorithm;
use cellgate_core::{Error, Result};
use std::ffi::CStr;

pub struct Command {
    pub name: &'static CStr,
    pub summary: &'static CStr,
    pub complexity: &'static CStr,
    pub role: Role,
    pub keys: Keys,
    handler: Handler,
}

enum Handler {
    /// The algorithm gives the arguments too.
    Limit(&'static Algorithm),
    Other(fn(&Context, &Args) -> Result<()>, &'static [Argument]),
}

/// Reports the positions of keys among the arguments after the command's name.
pub type FindKeys = fn(&[&[u8]], &mut dyn FnMut(usize));

#[derive(Clone, Copy)]
pub enum Keys {
    None,
    /// The first argument.
    Read,
    /// The first argument.
    Written,
    Found(FindKeys),
}

#[derive(Clone, Copy)]
pub enum Role {
    Write,
    Read,
    /// Describes this node, to anyone.
    Watch,
    /// Changes this node, or shows its keys.
    Admin,
}

impl Role {
    pub fn flags(self) -> &'static str {
        match self {
            Role::Write => "write fast",
            Role::Read => "readonly",
            Role::Watch => "allow-loading allow-stale",
            Role::Admin => "admin deny-script allow-loading allow-stale",
        }
    }

    /// Flags alone put a module's command in no category.
    pub fn categories(self) -> &'static CStr {
        match self {
            Role::Write => c"write fast",
            Role::Read => c"read slow",
            Role::Watch => c"slow",
            Role::Admin => c"admin dangerous slow",
        }
    }

    /// Hints for cluster clients.
    pub fn tips(self) -> &'static CStr {
        match self {
            Role::Write | Role::Read => c"nondeterministic_output",
            Role::Watch | Role::Admin => c"request_policy:all_nodes response_policy:special",
        }
    }
}

impl Command {
    pub fn arguments(&self) -> impl Iterator<Item = &'static Argument> + use<> {
        let lists = match self.handler {
            Handler::Limit(algorithm) => arguments::of_algorithm(algorithm),
            Handler::Other(_, arguments) => vec![arguments],
        };
        lists.into_iter().flatten()
    }

    /// As Redis counts it: with the name, and negative for "at least".
    pub fn arity(&self) -> i32 {
        let least = 1 + self.arguments().map(Argument::least_words).sum::<i32>();
        if self.arguments().all(Argument::is_fixed) {
            least
        } else {
            -least
        }
    }

    #[inline]
    pub fn run(&self, context: &Context, args: &Args) -> Result<()> {
        match self.handler {
            Handler::Limit(algorithm) => limits::single(algorithm, context, args),
            Handler::Other(run, _) => run(context, args),
        }
    }
}

/// Servers before 7.0 do not check a module command's arity.
fn wrong_arity() -> Error {
    Error::invalid("wrong number of arguments")
}
