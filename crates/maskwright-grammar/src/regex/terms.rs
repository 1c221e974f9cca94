//! Patterns as numbered terms, in which equal remainders of a match have equal numbers.

use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::pattern::{Form, Pattern};
use super::{classes, flat};
use crate::Result;
use crate::regular::{CharClass, Regex, Shape};
use crate::side::Side;
use crate::work::{Meter, deeper};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TermId(u32);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Term {
    Empty,
    /// One character of the class with this number.
    Class(u32),
    Then(TermId, TermId),
    Either(Rc<[TermId]>),
    /// `max` is never 0.
    Repeat {
        body: TermId,
        min: u32,
        max: Option<u32>,
    },
    Ahead(TermId),
    /// The lookbehind with this number.
    Behind(u32),
    /// The opposite of an assertion.
    Not(TermId),
}

/// Gives each distinct value a number, in order of appearance.
pub(crate) struct Numbering<T> {
    pub(crate) values: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    pub(crate) fn new() -> Self {
        Self { values: Vec::new(), numbers: FxHashMap::default() }
    }

    pub(crate) fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}

pub(super) struct Terms {
    terms: Numbering<Term>,
    /// Whether each term is free of assertions.
    plain: Vec<bool>,
    pub(super) classes: Vec<CharClass>,
    class_terms: FxHashMap<Regex, TermId>,
    /// The body of each lookbehind.
    pub(super) behind: Numbering<TermId>,
}

impl Terms {
    pub(super) const EMPTY: TermId = TermId(0);

    pub(super) fn new() -> Self {
        let mut terms = Self {
            terms: Numbering::new(),
            plain: Vec::new(),
            classes: Vec::new(),
            class_terms: FxHashMap::default(),
            behind: Numbering::new(),
        };
        terms.add(Term::Empty);
        terms
    }

    pub(super) fn get(&self, id: TermId) -> Term {
        self.terms.values[id.0 as usize].clone()
    }

    pub(super) fn is_plain(&self, id: TermId) -> bool {
        self.plain[id.0 as usize]
    }

    fn add(&mut self, term: Term) -> TermId {
        let plain = match &term {
            Term::Empty | Term::Class(_) => true,
            Term::Then(first, second) => self.is_plain(*first) && self.is_plain(*second),
            Term::Either(options) => options.iter().all(|&option| self.is_plain(option)),
            Term::Repeat { body, .. } => self.is_plain(*body),
            Term::Ahead(_) | Term::Behind(_) | Term::Not(_) => false,
        };
        let id = TermId(self.terms.number(term));
        self.plain.resize(self.terms.values.len(), plain);
        id
    }

    pub(super) fn then(&mut self, first: TermId, second: TermId) -> TermId {
        match (first, second) {
            (Self::EMPTY, only) | (only, Self::EMPTY) => only,
            _ => self.add(Term::Then(first, second)),
        }
    }

    pub(super) fn repeat(&mut self, body: TermId, min: u32, max: Option<u32>) -> TermId {
        if max == Some(0) { Self::EMPTY } else { self.add(Term::Repeat { body, min, max }) }
    }

    fn sequence(&mut self, parts: Vec<TermId>) -> TermId {
        parts.into_iter().rfold(Self::EMPTY, |rest, part| self.then(part, rest))
    }

    fn class(&mut self, class: CharClass) -> TermId {
        let key = Regex::class(class.clone());
        if let Some(&known) = self.class_terms.get(&key) {
            return known;
        }
        let id = self.add(Term::Class(self.classes.len() as u32));
        self.classes.push(class);
        self.class_terms.insert(key, id);
        id
    }

    pub(super) fn pattern(&mut self, pattern: &Pattern, meter: &mut Meter) -> Result<TermId> {
        let mut each = |this: &mut Self, parts: &[Pattern]| {
            parts
                .iter()
                .map(|part| deeper(|| this.pattern(part, meter)))
                .collect::<Result<Vec<_>, _>>()
        };
        Ok(match pattern.form() {
            Form::Plain(regex) => self.plain(regex, meter)?,
            Form::Edge(side) => {
                self.pattern(&Pattern::look(*side, true, Regex::any_char().into()), meter)?
            }
            Form::Look { side, negated, body } => {
                let body = deeper(|| self.pattern(body, meter))?;
                let look = match side {
                    Side::Start => Term::Behind(self.behind.number(body)),
                    Side::End => Term::Ahead(body),
                };
                let look = self.add(look);
                if *negated { self.add(Term::Not(look)) } else { look }
            }
            Form::Sequence(parts) => {
                let parts = each(self, parts)?;
                self.sequence(parts)
            }
            Form::Choice(options) => {
                let options = each(self, options)?;
                self.add(Term::Either(options.into()))
            }
            Form::Repeat { body, min, max } => {
                let body = deeper(|| self.pattern(body, meter))?;
                self.repeat(body, *min, *max)
            }
        })
    }

    fn plain(&mut self, regex: &Regex, meter: &mut Meter) -> Result<TermId> {
        let operands = regex.shape().operands().map(|part| deeper(|| self.plain(part, meter)));
        let operands = operands.collect::<Result<Vec<_>, _>>()?;
        meter.spend(1)?;
        Ok(match regex.shape() {
            Shape::Literal(text) => {
                meter.spend(text.len())?;
                let characters = text.chars().map(|c| self.class(classes::of(&[(c, c)]))).collect();
                self.sequence(characters)
            }
            Shape::Class(class) => self.class(class.clone()),
            Shape::Sequence(_) => self.sequence(operands),
            Shape::Choice(_) => self.add(Term::Either(operands.into())),
            Shape::Repeat { min, max, .. } => self.repeat(operands[0], *min, *max),
            _ => unreachable!("a plain pattern has no other shape"),
        })
    }

    /// A plain term as an expression.
    pub(super) fn regex(&self, mut id: TermId) -> Regex {
        deeper(|| match self.get(id) {
            Term::Empty => Regex::empty(),
            Term::Class(class) => flat::one_of(self.classes[class as usize].clone()),
            Term::Then(..) => {
                let mut parts = Vec::new();
                while let Term::Then(first, rest) = self.get(id) {
                    parts.push(self.regex(first));
                    id = rest;
                }
                flat::concatenate(parts.into_iter().chain([self.regex(id)]))
            }
            Term::Either(options) => flat::unite(options.iter().map(|&option| self.regex(option))),
            Term::Repeat { body, min, max } => flat::repeat(self.regex(body), min, max),
            _ => unreachable!("a plain term has no assertion"),
        })
    }
}
