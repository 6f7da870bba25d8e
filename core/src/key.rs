//! The read-only view of a key that a decision needs.

pub enum Content<'a> {
    Missing,
    String(&'a [u8]),
    Hash { fields: usize },
    Other,
}

pub trait Key {
    type Field: AsRef<[u8]>;

    fn content(&self) -> Content<'_>;

    /// A field of a hash.
    fn field(&self, name: &[u8]) -> Option<Self::Field>;

    /// Visits the names and values of a hash: all of them if there are no more than `budget`,
    /// else about that many, and other ones each time. A field may be visited twice.
    fn scan(&self, budget: usize, visit: &mut dyn FnMut(&[u8], &[u8]));

    /// Whether there is memory for a new or larger value.
    fn may_grow(&self) -> bool;
}
