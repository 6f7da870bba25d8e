//! The six single-limit commands, and `CL.ALL`, which strings their arguments together.

use super::{Args, Style, Words, check_clause_count, is, unexpected};
use crate::algorithms::{Algorithm, Shape};
use crate::decision::PerClause;
use crate::limit::{Period, Resolution};
use crate::number::{MAX_UNITS, integer, units};
use crate::time::duration;
use crate::{Clause, Error, Limit, Mode, Quoted, Request, Result, calendar};

#[derive(Debug)]
pub struct SingleCall<'a> {
    pub clause: Clause<'a>,
    pub style: Style,
}

#[derive(Debug)]
pub struct AllCall<'a> {
    pub clauses: PerClause<Clause<'a>>,
    /// Where each clause's key is among the arguments.
    pub key_positions: PerClause<usize>,
    pub style: Style,
}

/// Where a clause stands, which settles the options that it takes.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Alone,
    Earlier,
    Last,
}

#[inline]
pub fn single<'a>(algorithm: &'static Algorithm, args: &Args<'a>) -> Result<SingleCall<'a>> {
    let (mut words, mut style) = (Words(args), Style::DEFAULT);
    let key = words.required("the key")?;
    let clause = clause(key, algorithm, words, Place::Alone, &mut style)?;
    Ok(SingleCall { clause, style })
}

/// Where each clause of `CL.ALL` starts. The server checks these keys against ACLs and slots, and
/// [`all`] uses no others.
pub fn all_key_positions(args: &Args) -> impl Iterator<Item = usize> {
    // The first two words are a key and an algorithm, even if one of them reads "AND".
    let next = |&start: &usize| {
        let and = (start + 2..args.len()).find(|&at| is(args[at], "AND"));
        and.map(|at| at + 1)
    };
    std::iter::successors(Some(0), next)
}

pub fn all<'a>(args: &Args<'a>) -> Result<AllCall<'a>> {
    let mut call = AllCall {
        clauses: PerClause::new(),
        key_positions: PerClause::new(),
        style: Style::DEFAULT,
    };
    let mut starts = all_key_positions(args).peekable();
    while let Some(start) = starts.next() {
        let (mut words, place) = match starts.peek() {
            Some(next) => (Words(&args[start..next - 1]), Place::Earlier),
            None => (Words(&args[start..]), Place::Last),
        };
        let key = words.required("a clause's key")?;
        if call.clauses.iter().any(|clause| clause.key == key) {
            return Err(Error::invalid(format_args!(
                "the key {} is named twice",
                Quoted(key)
            )));
        }
        let algorithm = Algorithm::named(words.required("the algorithm")?)?;
        call.clauses
            .push(clause(key, algorithm, words, place, &mut call.style)?);
        call.key_positions.push(start);
        check_clause_count(call.clauses.len())?;
    }
    let peek = call.clauses.iter().any(|clause| clause.request.peek);
    call.clauses
        .iter_mut()
        .for_each(|clause| clause.request.peek = peek);
    Ok(call)
}

#[inline]
fn clause<'a>(
    key: &'a [u8],
    algorithm: &'static Algorithm,
    mut words: Words,
    place: Place,
    style: &mut Style,
) -> Result<Clause<'a>> {
    let limit = parameters(algorithm, &mut words)?;
    let request = Request {
        quantity: words.quantity()?,
        mode: Mode::Whole,
        penalty: None,
        peek: false,
    };
    let mut clause = Clause {
        key,
        limit,
        request,
    };
    if !words.0.is_empty() {
        options(&mut clause, words, place, style)?;
    }
    algorithm.accept(&clause.request)?;
    Ok(clause)
}

#[inline]
fn parameters(algorithm: &'static Algorithm, words: &mut Words) -> Result<Limit> {
    let capacity = match algorithm.shape {
        Shape::Burst => {
            let range = -1..=MAX_UNITS as i64 - 1;
            (integer("max_burst", words.required("max_burst")?, range)? + 1) as u64
        }
        Shape::Bucket => units("capacity", words.required("capacity")?, 0)?,
        _ => units("limit", words.required("limit")?, 0)?,
    };
    let (count, name) = match algorithm.shape.is_bucket() {
        true => (units("count", words.required("count")?, 1)?, "period"),
        false => (1, "window"),
    };
    let period = match words.required(name)? {
        word if algorithm.shape == Shape::AlignedWindow && is(word, "1mo") => Period::Month,
        word => Period::Length(duration(name, word)?),
    };
    Ok(Limit::new(algorithm, capacity, count, period))
}

fn options(clause: &mut Clause, mut words: Words, place: Place, style: &mut Style) -> Result<()> {
    let Clause { limit, request, .. } = clause;
    let shape = limit.algorithm.shape;
    let (mut force, mut up_to, mut align, mut zone, mut resolution) =
        (false, false, false, None, None);
    while let Some(word) = words.next() {
        if place != Place::Earlier && is(word, "MS") {
            style.unit = Style::MS;
        } else if place != Place::Earlier && is(word, "PEEK") {
            request.peek = true;
        } else if place == Place::Last && is(word, "DETAIL") {
            style.detail = true;
        } else if place == Place::Alone && is(word, "UPTO") {
            up_to = true;
        } else if is(word, "FORCE") {
            force = true;
        } else if is(word, "PENALTY") {
            request.penalty = Some(duration(
                "PENALTY",
                words.value_of("PENALTY", &request.penalty)?,
            )?);
        } else if shape == Shape::AlignedWindow && is(word, "ALIGN") {
            align = true;
        } else if shape == Shape::AlignedWindow && is(word, "TZ") {
            zone = Some(calendar::zone(words.value_of("TZ", &zone)?)?);
        } else if shape == Shape::LoggedWindow && is(word, "RESOLUTION") {
            resolution = Some(duration(
                "RESOLUTION",
                words.value_of("RESOLUTION", &resolution)?,
            )?);
        } else {
            return Err(unexpected(word, &option_names(limit.algorithm, place)));
        }
    }
    if align || zone.is_some() {
        limit.align(zone)?;
    }
    if let Some(resolution) = resolution {
        limit.resolution = Resolution::Given(resolution);
    }
    request.mode = match (force, up_to) {
        (true, _) if up_to || request.penalty.is_some() => {
            return Err(Error::invalid("FORCE cannot be used with UPTO or PENALTY"));
        }
        (_, true) if request.quantity < 1 => {
            return Err(Error::invalid("quantity must be 1 or more with UPTO"));
        }
        (true, _) => Mode::Force,
        (_, true) => Mode::UpTo,
        _ => Mode::Whole,
    };
    Ok(())
}

#[cold]
fn option_names(algorithm: &Algorithm, place: Place) -> String {
    let own = match algorithm.shape {
        Shape::AlignedWindow => "ALIGN, TZ, ",
        Shape::LoggedWindow => "RESOLUTION, ",
        _ => "",
    };
    let force = if algorithm.can_force { "FORCE, " } else { "" };
    let rest = match place {
        Place::Alone => "PENALTY, UPTO, MS or PEEK",
        Place::Earlier => "PENALTY or AND (MS, PEEK and DETAIL go after the last clause)",
        Place::Last => "PENALTY, AND, MS, PEEK or DETAIL",
    };
    format!("{own}{force}{rest}")
}
