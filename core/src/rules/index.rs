//! Finding the pattern that matches a resource: an exact one, else the longest prefix.

use foldhash::HashMap;
use smallvec::SmallVec;

#[derive(Debug)]
struct Prefix {
    /// Inline, so that a step of the search is one cache miss and not two.
    text: SmallVec<[u8; 32]>,
    /// The longest other prefix that this one starts with.
    parent: Option<usize>,
    id: usize,
}

#[derive(Debug)]
pub(super) struct Index {
    exact: HashMap<Box<[u8]>, usize>,
    /// Sorted.
    prefixes: Vec<Prefix>,
}

impl Index {
    pub fn new<'a>(patterns: impl Iterator<Item = (usize, &'a str)>) -> Index {
        let mut index = Index {
            exact: HashMap::default(),
            prefixes: Vec::new(),
        };
        let mut prefixes = Vec::new();
        for (id, pattern) in patterns {
            match pattern.strip_suffix('*') {
                Some(prefix) => prefixes.push((prefix.as_bytes(), id)),
                None => drop(index.exact.insert(pattern.as_bytes().into(), id)),
            }
        }
        prefixes.sort_unstable();
        for (text, id) in prefixes {
            let parent = index.longest_prefix(text);
            index.prefixes.push(Prefix {
                text: text.into(),
                parent,
                id,
            });
        }
        index
    }

    #[inline]
    pub fn find(&self, resource: &[u8]) -> Option<usize> {
        let by_prefix = || Some(self.prefixes[self.longest_prefix(resource)?].id);
        self.exact.get(resource).copied().or_else(by_prefix)
    }

    /// Whatever sorts between a prefix and the resource starts with that prefix too. So the match
    /// is the last prefix up to the resource, or one of its parents.
    fn longest_prefix(&self, resource: &[u8]) -> Option<usize> {
        let nearest = self
            .prefixes
            .partition_point(|prefix| *prefix.text <= *resource)
            .checked_sub(1);
        std::iter::successors(nearest, |&at| self.prefixes[at].parent)
            .find(|&at| resource.starts_with(&self.prefixes[at].text))
    }
}
