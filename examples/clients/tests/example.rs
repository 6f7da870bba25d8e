//! The example programs, where examples/test.sh builds them.

use crate::deployment::Deployment;
use cellgate_testkit::{Reply, repository};
use std::process::{Command, Output};

pub struct Example {
    /// Paths are relative to examples/clients.
    command: &'static str,
}

impl Example {
    pub const fn new(command: &'static str) -> Example {
        Example { command }
    }

    fn run(&self, deployment: &Deployment, users: &[&str]) -> Output {
        let address = format!("127.0.0.1:{}", deployment.nodes[0].port());
        let mut words = self.command.split(' ');
        Command::new(words.next().unwrap())
            .args(words)
            .args([deployment.mode, &address])
            .args(users)
            .current_dir(repository().join("examples/clients"))
            .output()
            .expect("examples/test.sh builds the examples")
    }

    /// Lines must be equal, but for a wait written as a range: `a..b`.
    #[track_caller]
    pub fn assert_prints(&self, deployment: &Deployment, users: &[&str], expected: &[String]) {
        let output = self.run(deployment, users);
        let mode = deployment.mode;
        assert!(output.status.success(), "{mode}: {output:?}");
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{mode}");
        let printed = String::from_utf8(output.stdout).unwrap();
        assert_eq!(
            printed.lines().count(),
            expected.len(),
            "{mode}:\n{printed}"
        );
        for (line, pattern) in printed.lines().zip(expected) {
            let matches = Reply::Text(line.into()).matches(pattern);
            assert!(matches, "{mode}:\n printed {line}\nexpected {pattern}");
        }
    }

    /// The example decides nothing, and its message has one of `causes`, in any letter case.
    #[track_caller]
    pub fn assert_fails(&self, deployment: &Deployment, user: &str, causes: &[&str]) {
        let output = self.run(deployment, &[user]);
        let message = String::from_utf8_lossy(&output.stderr).to_lowercase();
        let names_cause = causes.iter().any(|cause| message.contains(cause));
        let failed = !output.status.success() && output.stdout.is_empty();
        assert!(failed && names_cause, "{}: {output:?}", deployment.mode);
    }
}
