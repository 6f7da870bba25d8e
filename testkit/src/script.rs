//! Commands as they are typed, with the replies that they must get.

use crate::Reply;

/// Runs each line of `command => pattern`; see [`Reply::matches`]. A line with no pattern must not
/// give an error. Lines that start with `#` are comments.
#[track_caller]
pub fn check(lines: &str, mut run: impl FnMut(&str) -> Reply) {
    for line in lines.lines().map(str::trim) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (command, pattern) = line.split_once("=>").unzip();
        let reply = run(command.unwrap_or(line));
        let is_right = match pattern {
            Some(pattern) => reply.matches(pattern.trim()),
            None => !matches!(reply, Reply::Error(_)),
        };
        assert!(is_right, "{line}\n    got {reply}");
    }
}

/// Splits a line at spaces. `""` is an empty argument and `\xff` a byte.
pub fn split(line: &str) -> Vec<Vec<u8>> {
    let unescape = |word: &str| {
        let mut parts = word.trim_matches('"').split("\\x");
        let mut bytes = parts.next().unwrap().as_bytes().to_vec();
        for part in parts {
            bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
            bytes.extend(&part.as_bytes()[2..]);
        }
        bytes
    };
    line.split_whitespace().map(unescape).collect()
}
