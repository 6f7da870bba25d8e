//! Reads the rules from disk.

use cellgate_core::rules::{MAX_FILE_SIZE, Rules};
use cellgate_core::time::Nanos;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub struct RulesFile {
    path: PathBuf,
    pub rules: Rules,
}

impl RulesFile {
    pub fn load(path: &Path, now: Nanos) -> Result<RulesFile, String> {
        // Absolute, so that `CONFIG SET dir` cannot move it. Links stay, since deploys swap them.
        let path = std::path::absolute(path).map_err(|error| failure(path, error))?;
        Ok(RulesFile {
            rules: parse(&path, now)?,
            path,
        })
    }

    /// A bad file changes nothing.
    pub fn reload(&mut self, now: Nanos) -> Result<(), String> {
        let old = std::mem::replace(&mut self.rules, parse(&self.path, now)?);
        self.rules.inherit(old, now);
        Ok(())
    }

    pub fn summary(&self) -> String {
        format!("{} rules in force from {:?}", self.rules.count(), self.path)
    }
}

fn parse(path: &Path, now: Nanos) -> Result<Rules, String> {
    let bytes = read(path).map_err(|error| failure(path, error))?;
    Rules::parse(&bytes, now).map_err(|error| failure(path, error))
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would stall the server until something wrote to it.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_SIZE as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn failure(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("rules file {path:?}: {cause}")
}
