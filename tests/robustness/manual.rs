//! The manual's examples, so that the tests run what a reader would copy.

use cellgate_testkit::repository;

/// The first fenced block tagged `language` after the heading.
#[track_caller]
pub fn example(page: &str, heading: &str, language: &str) -> String {
    let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap();
    let find = || {
        let (_, section) = text.split_once(&format!("# {heading}\n"))?;
        let (_, block) = section.split_once(&format!("```{language}\n"))?;
        Some(block.split_once("```")?.0.to_owned())
    };
    find().unwrap_or_else(|| panic!("{page} has no {language} block under {heading:?}"))
}
