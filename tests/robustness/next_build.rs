//! A second build of the module, from a copy of the sources with another version number, and
//! a planted bug: a limit on the key `panic` panics.

use cellgate_testkit::{cargo, repository};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub const VERSION: &str = "9.8.7";

/// A debug build in the tests' own target folder, where its dependencies are built already.
/// The copy keeps its files' times, so cargo builds core/ once for all runs and servers.
pub static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (sources, target) = (scratch.join("next-build"), scratch.parent().unwrap());
    copy_sources(&sources);
    let mut build = cargo();
    build.args(["build", "--quiet", "--target-dir"]).arg(target);
    assert!(build.current_dir(sources).status().unwrap().success());
    target.join("debug/libcellgate_next.so")
});

fn copy_sources(copy: &Path) {
    if copy.exists() {
        fs::remove_dir_all(copy).unwrap();
    }
    fs::create_dir_all(copy).unwrap();
    let mut cp = Command::new("cp");
    cp.args("-Rp Cargo.lock bench core src testkit tests".split(' '));
    let status = cp.arg(copy).current_dir(repository()).status();
    assert!(status.unwrap().success());

    let version_line = |version| format!("\nversion = \"{version}\"\n");
    let manifest = fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    let manifest = manifest
        .replace(
            &version_line(env!("CARGO_PKG_VERSION")),
            &version_line(VERSION),
        )
        // A name of its own, so that it overwrites no other build.
        .replace("[lib]\n", "[lib]\nname = \"cellgate_next\"\n");
    fs::write(copy.join("Cargo.toml"), manifest).unwrap();
    plant_panic(&copy.join("src/commands/limits.rs"));
}

/// While the key is open and the module's state is borrowed.
fn plant_panic(path: &Path) {
    let (source, place) = (fs::read_to_string(path).unwrap(), "let decision = ");
    assert!(source.contains(place));
    let planted = format!("assert!(clause.key != b\"panic\", \"planted\"); {place}");
    fs::write(path, source.replacen(place, &planted, 1)).unwrap();
}
