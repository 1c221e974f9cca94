//! What is left of a pattern after some text. Equal residuals have equal numbers.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::flat;
use super::pattern::{Form, Pattern};
use crate::Result;
use crate::regular::{CharClass, Numbering, Regex, Shape, classes};
use crate::side::Side;
use crate::work::{Meter, deeper};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ResidualId(u32);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Residual {
    Empty,
    /// One character of the class with this number.
    Class(u32),
    Then(ResidualId, ResidualId),
    Either(Rc<[ResidualId]>),
    /// `max` is never 0.
    Repeat {
        body: ResidualId,
        min: u32,
        max: Option<u32>,
    },
    Ahead(ResidualId),
    /// The lookbehind with this number.
    Behind(u32),
    /// The opposite of an assertion.
    Not(ResidualId),
}

pub(super) struct Residuals {
    residuals: Numbering<Residual>,
    /// Whether each residual is free of assertions.
    plain: Vec<bool>,
    pub(super) classes: Vec<CharClass>,
    class_residuals: FxHashMap<Regex, ResidualId>,
    /// The body of each lookbehind.
    pub(super) behind: Numbering<ResidualId>,
}

impl Residuals {
    pub(super) const EMPTY: ResidualId = ResidualId(0);

    pub(super) fn new() -> Self {
        let mut residuals = Self {
            residuals: Numbering::new(),
            plain: Vec::new(),
            classes: Vec::new(),
            class_residuals: FxHashMap::default(),
            behind: Numbering::new(),
        };
        residuals.add(Residual::Empty);
        residuals
    }

    pub(super) fn get(&self, id: ResidualId) -> Residual {
        self.residuals.values[id.0 as usize].clone()
    }

    pub(super) fn is_plain(&self, id: ResidualId) -> bool {
        self.plain[id.0 as usize]
    }

    fn add(&mut self, residual: Residual) -> ResidualId {
        let plain = match &residual {
            Residual::Empty | Residual::Class(_) => true,
            Residual::Then(first, second) => self.is_plain(*first) && self.is_plain(*second),
            Residual::Either(options) => options.iter().all(|&option| self.is_plain(option)),
            Residual::Repeat { body, .. } => self.is_plain(*body),
            Residual::Ahead(_) | Residual::Behind(_) | Residual::Not(_) => false,
        };
        let id = ResidualId(self.residuals.number(residual));
        self.plain.resize(self.residuals.values.len(), plain);
        id
    }

    pub(super) fn then(&mut self, first: ResidualId, second: ResidualId) -> ResidualId {
        match (first, second) {
            (Self::EMPTY, only) | (only, Self::EMPTY) => only,
            _ => self.add(Residual::Then(first, second)),
        }
    }

    pub(super) fn repeat(&mut self, body: ResidualId, min: u32, max: Option<u32>) -> ResidualId {
        if max == Some(0) { Self::EMPTY } else { self.add(Residual::Repeat { body, min, max }) }
    }

    fn sequence(&mut self, parts: Vec<ResidualId>) -> ResidualId {
        parts.into_iter().rfold(Self::EMPTY, |rest, part| self.then(part, rest))
    }

    fn class(&mut self, class: CharClass) -> ResidualId {
        let key = Regex::class(class.clone());
        if let Some(&known) = self.class_residuals.get(&key) {
            return known;
        }
        let id = self.add(Residual::Class(self.classes.len() as u32));
        self.classes.push(class);
        self.class_residuals.insert(key, id);
        id
    }

    pub(super) fn pattern(&mut self, pattern: &Pattern, meter: &mut Meter) -> Result<ResidualId> {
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
                    Side::Start => Residual::Behind(self.behind.number(body)),
                    Side::End => Residual::Ahead(body),
                };
                let look = self.add(look);
                if *negated { self.add(Residual::Not(look)) } else { look }
            }
            Form::Sequence(parts) => {
                let parts = each(self, parts)?;
                self.sequence(parts)
            }
            Form::Choice(options) => {
                let options = each(self, options)?;
                self.add(Residual::Either(options.into()))
            }
            Form::Repeat { body, min, max } => {
                let body = deeper(|| self.pattern(body, meter))?;
                self.repeat(body, *min, *max)
            }
        })
    }

    fn plain(&mut self, regex: &Regex, meter: &mut Meter) -> Result<ResidualId> {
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
            Shape::Choice(_) => self.add(Residual::Either(operands.into())),
            Shape::Repeat { min, max, .. } => self.repeat(operands[0], *min, *max),
            _ => unreachable!("a plain pattern has no other shape"),
        })
    }

    /// A plain residual as an expression.
    pub(super) fn regex(&self, mut id: ResidualId) -> Regex {
        deeper(|| match self.get(id) {
            Residual::Empty => Regex::empty(),
            Residual::Class(class) => flat::one_of(self.classes[class as usize].clone()),
            Residual::Then(..) => {
                let mut parts = Vec::new();
                while let Residual::Then(first, rest) = self.get(id) {
                    parts.push(self.regex(first));
                    id = rest;
                }
                flat::concatenate(parts.into_iter().chain([self.regex(id)]))
            }
            Residual::Either(options) => {
                flat::unite(options.iter().map(|&option| self.regex(option)))
            }
            Residual::Repeat { body, min, max } => flat::repeat(self.regex(body), min, max),
            _ => unreachable!("a plain residual has no assertion"),
        })
    }
}
