//! The benchmark: `make bench ARGS=--help`.
//!
//! A call's cost is the CPU time that the server process reports for itself, so the load
//! generator's speed does not count. Cases take turns, and are compared within a round.

mod cases;
mod chart;
mod compare;
mod figures;
mod history;
mod load;
mod machine;
mod options;
mod report;
mod rig;
mod sections;
mod trial;

use options::Options;
use report::Targets;
use std::time::Instant;

fn main() {
    let options: Options = argh::from_env();
    println!("Measured on {}.", machine::describe());
    let mut targets = Targets::default();
    for section in options.sections() {
        let started = Instant::now();
        (section.run)(&options, &mut targets);
        eprintln!("({}: {:.0?})", section.name, started.elapsed());
    }
    targets.print();
}
