//! Sets of strings: listed ones, and [`Piece`]s.

use rustc_hash::FxHashSet;

use super::{Piece, SetId, Sets, Text, Types};
use crate::json_schema::fault::Outcome;

/// The union of its fields.
#[derive(Clone, Default)]
pub(in crate::json_schema) struct Strings<'a> {
    pub listed: Vec<Text<'a>>,
    pub pieces: Vec<Piece>,
}

impl Strings<'_> {
    pub(super) fn simplify(&mut self) {
        for piece in std::mem::take(&mut self.pieces) {
            if !self.pieces.iter().take(64).any(|kept| kept.covers(&piece)) {
                self.pieces.push(piece);
            }
        }
        if self.pieces.contains(&Piece::any()) {
            *self = Self { listed: Vec::new(), pieces: vec![Piece::any()] };
        } else if self.listed.len() > 1 {
            let mut seen = FxHashSet::default();
            self.listed.retain(|text| seen.insert(text.clone()));
        }
    }
}

impl<'a> Sets<'a> {
    /// Whether `key` is in `keys`. Where that cannot be told, a lenient reading goes by `assumed`.
    pub fn has_key(&mut self, keys: SetId, key: &str, assumed: bool) -> Outcome<'a, bool> {
        if keys == SetId::ANY {
            return Ok(true);
        }
        let form = self.form(keys)?;
        self.meter.spend(form.strings.listed.len() / 8)?;
        let mut verdict = Ok(form.strings.listed.iter().any(|text| text == key));
        for piece in &form.strings.pieces {
            if matches!(verdict, Ok(true)) {
                break;
            }
            match self.piece_has(piece, key)? {
                Ok(false) => {}
                other => verdict = other,
            }
        }
        if form.loose.has(Types::STRING) {
            self.assumptions += 1;
            return Ok(assumed && !matches!(verdict, Ok(false)));
        }
        verdict.or_else(|fault| {
            self.assumptions += 1;
            self.refuse(fault).map(|()| assumed)
        })
    }

    pub(super) fn has_no_string(&mut self, strings: &Strings<'a>) -> Outcome<'a, bool> {
        for piece in strings.pieces.iter().filter(|_| strings.listed.is_empty()) {
            if !self.is_void(piece)? {
                return Ok(false);
            }
        }
        Ok(strings.listed.is_empty())
    }

    pub(super) fn intersect_strings(
        &mut self,
        left: &Strings<'a>,
        right: &Strings<'a>,
    ) -> Outcome<'a, Strings<'a>> {
        let mut both = Strings::default();
        let on_the_right = lookup(&right.listed, left.listed.len());
        both.listed.extend(left.listed.iter().filter(|text| on_the_right(text)).cloned());
        for (listed, pieces) in [(&left.listed, &right.pieces), (&right.listed, &left.pieces)] {
            self.meter.spend(listed.len() * pieces.len() / 8)?;
            for piece in pieces {
                for text in listed {
                    match self.piece_has(piece, text)? {
                        Ok(true) => both.listed.push(text.clone()),
                        Ok(false) => {}
                        Err(_) => both.pieces.extend(piece.and(&self.just(text))),
                    }
                }
            }
        }
        self.meter.spend(4 * left.pieces.len() * right.pieces.len())?;
        for piece in &left.pieces {
            both.pieces.extend(right.pieces.iter().filter_map(|other| piece.and(other)));
        }
        if left.pieces.len() > 1 || right.pieces.len() > 1 {
            both.simplify();
        }
        Ok(both)
    }

    pub(super) fn subtract_strings(
        &mut self,
        mut left: Strings<'a>,
        right: &Strings<'a>,
    ) -> Outcome<'a, Strings<'a>> {
        let on_the_right = lookup(&right.listed, left.listed.len());
        left.listed.retain(|text| !on_the_right(text));
        for piece in &mut left.pieces {
            let mut removed = Vec::new();
            for text in &right.listed {
                self.meter.spend(1)?;
                if !matches!(self.piece_has(piece, text)?, Ok(false)) {
                    removed.push(text.clone());
                }
            }
            if !removed.is_empty() {
                self.exclude(piece, &removed);
            }
        }
        for other in &right.pieces {
            self.meter
                .spend(left.listed.len() / 8 + 4 * left.pieces.len() * (1 + other.test_count()))?;
            for text in std::mem::take(&mut left.listed) {
                match self.piece_has(other, &text)? {
                    Ok(true) => {}
                    Ok(false) => left.listed.push(text),
                    Err(_) => left.pieces.push(self.just(&text)),
                }
            }
            for piece in std::mem::take(&mut left.pieces) {
                // An automaton is worth its cost only where it may save splitting the piece.
                let splits = other.is_compound();
                let is_apart = match piece.and(other) {
                    Some(common) => splits && self.is_void(&common)?,
                    None => true,
                };
                if is_apart {
                    left.pieces.push(piece);
                    continue;
                }
                for failure in other.failures() {
                    match piece.and(&failure) {
                        Some(rest) if !(splits && self.is_void(&rest)?) => left.pieces.push(rest),
                        _ => {}
                    }
                }
            }
        }
        Ok(left)
    }
}

/// Tests membership in a list of texts, with a table if that pays.
fn lookup<'t>(texts: &'t [Text], questions: usize) -> impl Fn(&str) -> bool + 't {
    let table: Option<FxHashSet<&str>> =
        (texts.len().min(questions) > 8).then(|| texts.iter().map(|text| &**text).collect());
    move |text| {
        table.as_ref().map_or_else(|| texts.iter().any(|it| it == text), |it| it.contains(text))
    }
}
