//! The Redis module: it connects `cellgate-core` to a server.
//!
//! Every limit command takes one path: parse, open the keys, decide, commit, reply. Only `commit`
//! changes anything, and it propagates results as built-in commands, never the call itself, which
//! a replica would decide against another clock.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod api;
mod commands;
mod commit;
mod lifecycle;
mod rules_file;
mod state;
mod unload;
