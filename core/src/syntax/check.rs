//! `CL.CHECK`.

use super::{Args, Style, Words, check_clause_count, is, missing, unexpected};
use crate::decision::PerClause;
use crate::{Error, Mode, Quoted, Request, Result};

#[derive(Debug)]
pub struct CheckClause<'a> {
    /// The position in [`CheckCall::key_positions`].
    pub key: usize,
    pub dimension: &'a [u8],
    pub request: Request,
}

#[derive(Debug)]
pub struct CheckCall<'a> {
    /// Where each key is first named among the arguments. Clauses may share one.
    pub key_positions: PerClause<usize>,
    pub clauses: PerClause<CheckClause<'a>>,
    pub resource: &'a [u8],
    pub tier: Option<&'a [u8]>,
    pub partial: bool,
    pub style: Style,
}

/// Where each clause of `CL.CHECK` starts. The server checks these keys against ACLs and slots,
/// and [`check`] uses no others.
pub fn check_key_positions(args: &Args) -> impl Iterator<Item = usize> {
    let next = |&start: &usize| {
        let mut rest = Words(args.get(start + 2..)?);
        rest.quantity().ok()?;
        is(rest.next()?, "AND").then(|| args.len() - rest.0.len())
    };
    std::iter::successors(Some(0), next)
}

pub fn check<'a>(args: &Args<'a>) -> Result<CheckCall<'a>> {
    let mut call = CheckCall {
        key_positions: PerClause::new(),
        clauses: PerClause::new(),
        resource: b"",
        tier: None,
        partial: false,
        style: Style::DEFAULT,
    };
    let mut words = Words(args);
    for start in check_key_positions(args) {
        words = call.add_clause(args, start)?;
    }
    call.read_options(words)?;
    Ok(call)
}

impl<'a> CheckCall<'a> {
    /// Whether the call may write at all.
    pub fn records(&self) -> bool {
        self.clauses.iter().any(|clause| clause.request.records())
    }

    /// Returns the words after the clause.
    fn add_clause<'b>(&mut self, args: &'b Args<'a>, start: usize) -> Result<Words<'a, 'b>> {
        let mut words = Words(&args[start..]);
        let (name, dimension) = (
            words.required("a clause's key")?,
            words.required("a dimension")?,
        );
        let known = self.key_positions.iter().position(|&at| args[at] == name);
        let key = known.unwrap_or_else(|| {
            self.key_positions.push(start);
            self.key_positions.len() - 1
        });
        let is_same = |other: &CheckClause| {
            other.key == key && other.dimension.eq_ignore_ascii_case(dimension)
        };
        if self.clauses.iter().any(is_same) {
            let (name, dimension) = (Quoted(name), Quoted(dimension));
            return Err(Error::invalid(format_args!(
                "the key {name} is named twice for {dimension}"
            )));
        }
        let request = Request {
            quantity: words.quantity()?,
            mode: Mode::Whole,
            penalty: None,
            peek: false,
        };
        self.clauses.push(CheckClause {
            key,
            dimension,
            request,
        });
        check_clause_count(self.clauses.len())?;
        Ok(words)
    }

    fn read_options(&mut self, mut words: Words<'a, '_>) -> Result<()> {
        let (mut resource, mut mode, mut peek) = (None, Mode::Whole, false);
        while let Some(word) = words.next() {
            if is(word, "RULE") {
                resource = Some(words.value_of("RULE", &resource)?);
            } else if is(word, "TIER") {
                self.tier = Some(words.value_of("TIER", &self.tier)?);
            } else if is(word, "MS") {
                self.style.unit = Style::MS;
            } else if is(word, "PARTIAL") {
                self.partial = true;
            } else if is(word, "PEEK") {
                peek = true;
            } else if is(word, "FORCE") {
                mode = Mode::Force;
            } else if is(word, "DETAIL") {
                self.style.detail = true;
            } else {
                let options =
                    "AND, or after the last clause RULE, TIER, PARTIAL, MS, PEEK, FORCE or DETAIL";
                return Err(unexpected(word, options));
            }
        }
        self.resource = resource.ok_or_else(|| missing("RULE resource"))?;
        for clause in &mut self.clauses {
            clause.request = Request {
                mode,
                peek,
                ..clause.request
            };
        }
        Ok(())
    }
}
