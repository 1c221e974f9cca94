//! Builds expressions in their flattest form, so that equal languages are often equal expressions
//! and share their token tables; and reads off such an expression what needs no automaton.

use crate::regular::{CharClass, Regex, Shape, classes};
use crate::side::Side;
use crate::work::deeper;

/// One character of `class`.
pub(super) fn one_of(class: CharClass) -> Regex {
    match class.ranges() {
        [] => Regex::nothing(),
        [only] if only.start() == only.end() => {
            Regex::literal(only.start().encode_utf8(&mut [0; 4]))
        }
        _ => Regex::class(class),
    }
}

/// The characters of an expression that is written as one character.
pub(crate) fn as_class(regex: &Regex) -> Option<CharClass> {
    match regex.shape() {
        Shape::Class(class) => Some(class.clone()),
        Shape::Literal(text) => {
            let only = text.chars().next().filter(|c| c.len_utf8() == text.len())?;
            Some(classes::of(&[(only, only)]))
        }
        _ => None,
    }
}

/// Each part in turn, with nested sequences flattened and neighbouring literals joined.
pub(crate) fn concatenate(parts: impl IntoIterator<Item = Regex>) -> Regex {
    let parts = parts.into_iter();
    let mut flat = Vec::with_capacity(parts.size_hint().0 + 2);
    for part in parts {
        match part.shape() {
            Shape::Sequence(inner) => flat.extend_from_slice(inner),
            _ if part.is_nothing() => return part,
            _ if part.is_empty_text() => {}
            _ => flat.push(part),
        }
    }
    flat.dedup_by(|next, last| next.is_any_text() && last.is_any_text());
    fn text(part: &Regex) -> Option<&str> {
        if let Shape::Literal(text) = part.shape() { Some(text) } else { None }
    }
    let joins = |first: &Regex, second: &Regex| text(first).and(text(second)).is_some();
    if !flat.windows(2).any(|pair| joins(&pair[0], &pair[1])) {
        return Regex::sequence(flat);
    }
    Regex::sequence(flat.chunk_by(joins).map(|run| match run {
        [only] => only.clone(),
        _ => Regex::literal(&run.iter().filter_map(text).collect::<String>()),
    }))
}

/// Any one option, with nested choices flattened. Single characters become one class.
pub(crate) fn unite(options: impl IntoIterator<Item = Regex>) -> Regex {
    let mut flat = Vec::new();
    for option in options {
        match option.shape() {
            Shape::Choice(inner) => flat.extend_from_slice(inner),
            _ if option.is_any_text() => return option,
            _ => flat.push(option),
        }
    }
    flat.dedup();
    if flat.len() > 1
        && let Some(classes) = flat.iter().map(as_class).collect::<Option<Vec<_>>>()
    {
        return one_of(CharClass::new(classes.iter().flat_map(CharClass::iter).copied()));
    }
    Regex::choice(flat)
}

pub(super) fn intersect(first: Regex, second: Regex) -> Regex {
    for (one, other) in [(&first, &second), (&second, &first)] {
        if one.is_nothing() || (one.is_empty_text() && !matches_empty(other)) {
            return Regex::nothing();
        } else if one.is_empty_text() {
            return Regex::empty();
        }
    }
    Regex::intersection([first, second].into_iter().flat_map(|part| match part.shape() {
        Shape::Intersection(inner) => inner.clone(),
        _ => vec![part],
    }))
}

pub(super) fn negate(regex: Regex) -> Regex {
    match regex {
        _ if regex.is_nothing() => Regex::any_text(),
        _ if regex.is_any_text() => Regex::nothing(),
        _ => regex.complement(),
    }
}

pub(super) fn repeat(body: Regex, min: u32, max: Option<u32>) -> Regex {
    match body {
        _ if body.is_nothing() && min == 0 => Regex::empty(),
        _ if body.is_nothing() || body.is_empty_text() => body,
        _ => body.repeat(min, max),
    }
}

/// For what this module builds, whose automata have no edge that matches the empty text.
pub(super) fn matches_empty(regex: &Regex) -> bool {
    deeper(|| match regex.shape() {
        Shape::Literal(text) => text.is_empty(),
        Shape::Class(_) => false,
        Shape::Sequence(parts) | Shape::Intersection(parts) => parts.iter().all(matches_empty),
        Shape::Choice(options) => options.iter().any(matches_empty),
        Shape::Repeat { body, min, .. } => *min == 0 || matches_empty(body),
        Shape::Complement(body) => !matches_empty(body),
        Shape::Graph(states) => states[0].accepting,
        Shape::Spans(_) | Shape::Multiple(_) => true,
    })
}

/// Whether it is plain, without a search, that some text matches.
pub(super) fn has_text(regex: &Regex) -> bool {
    deeper(|| match regex.shape() {
        Shape::Literal(_) | Shape::Class(_) | Shape::Repeat { min: 0, .. } => true,
        Shape::Sequence(_) | Shape::Repeat { .. } => regex.shape().operands().all(has_text),
        Shape::Choice(options) => options.iter().any(has_text),
        _ => false,
    })
}

/// The length of every text, if it is plain that they all have the same.
pub(super) fn width(regex: &Regex) -> Option<u64> {
    deeper(|| match regex.shape() {
        Shape::Literal(text) => Some(text.chars().count() as u64),
        Shape::Class(_) => Some(1),
        Shape::Sequence(parts) => {
            parts.iter().try_fold(0, |sum, part| width(part)?.checked_add(sum))
        }
        Shape::Choice(options) => options.iter().map(width).reduce(|a, b| a.filter(|_| a == b))?,
        Shape::Repeat { body, min, max } if *max == Some(*min) => {
            width(body)?.checked_mul((*min).into())
        }
        _ => None,
    })
}

/// Every text of a plain expression, if neither their number nor their length exceeds `most`.
pub(super) fn texts(regex: &Regex, most: usize) -> Option<Vec<String>> {
    let product = |heads: Vec<String>, tails: &[String]| {
        let joined =
            heads.iter().flat_map(|head| tails.iter().map(move |tail| head.clone() + tail));
        few(joined, most)
    };
    deeper(|| match regex.shape() {
        Shape::Literal(text) => few([text.to_string()], most),
        Shape::Class(class) => {
            few(class.iter().flat_map(|range| range.start()..=range.end()).map(String::from), most)
        }
        Shape::Sequence(parts) => parts
            .iter()
            .try_fold(vec![String::new()], |all, part| product(all, &texts(part, most)?)),
        Shape::Choice(options) => options.iter().try_fold(Vec::new(), |all, option| {
            few(all.into_iter().chain(texts(option, most)?), most)
        }),
        Shape::Repeat { body, min, max: Some(max) } if *max as usize <= most => {
            let required = texts(body, most)?;
            let optional = Side::End.join(&required, String::new());
            (0..*max).try_fold(vec![String::new()], |all, count| {
                product(all, if count < *min { &required } else { &optional })
            })
        }
        _ => None,
    })
}

fn few(texts: impl IntoIterator<Item = String>, most: usize) -> Option<Vec<String>> {
    let texts: Vec<_> = texts.into_iter().take(most + 1).collect();
    (texts.len() <= most && texts.iter().all(|text| text.len() <= most)).then_some(texts)
}

/// `regex` without what makes no difference when any text may stand on its `side`.
pub(super) fn trim(regex: &Regex, side: Side) -> Regex {
    deeper(|| match regex.shape() {
        Shape::Repeat { min: 0, .. } => Regex::empty(),
        Shape::Repeat { body, min: 1, .. } => trim(body, side),
        Shape::Repeat { body, .. } if matches_empty(body) => Regex::empty(),
        Shape::Repeat { body, min, .. } => body.clone().repeat(*min, Some(*min)),
        Shape::Sequence(parts) => concatenate(
            side.trim(parts, |part| Some(trim(part, side)).filter(|rest| !rest.is_empty_text())),
        ),
        Shape::Choice(options) => {
            let options: Vec<_> = options.iter().map(|option| trim(option, side)).collect();
            if options.iter().any(Regex::is_empty_text) { Regex::empty() } else { unite(options) }
        }
        _ => regex.clone(),
    })
}
