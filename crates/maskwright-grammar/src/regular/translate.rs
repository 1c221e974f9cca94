//! Restates a [`Regex`] as terms, less the characters that cannot be spelled.

use std::sync::Arc;

use regex_syntax::hir::ClassUnicodeRange;
use rustc_hash::FxHashMap;

use super::facts::{Facts, Run, UNBOUNDED};
use super::spelling::{Speller, ascii_part, one};
use super::terms::{EMPTY, NOTHING, Parts, STEPS_PER_TERM, Term, TermId, Terms, first_byte};
use super::{ByteSet, CharClass, Graph, Regex, Shape, Spans};
use crate::Result;
use crate::work::{Meter, deeper};

/// The terms of `regex`, and the one for the whole of it.
pub(super) fn translate(
    regex: &Regex,
    speller: Speller,
    fuel: &mut Meter,
) -> Result<(Terms, TermId)> {
    let (known, wide_indexes) = Default::default();
    let mut translator = Translator { terms: Terms::new(), speller, known, wide_indexes, fuel };
    translator.terms.has_digits = (digits() & !speller.direct).is_empty();
    let whole = translator.regex(regex)?;
    Ok((translator.terms, whole))
}

fn digits() -> ByteSet {
    ByteSet::range(b'0'..=b'9')
}

struct Translator<'f> {
    fuel: &'f mut Meter,
    terms: Terms,
    speller: Speller,
    known: FxHashMap<Regex, TermId>,
    wide_indexes: FxHashMap<Vec<(char, char)>, u32>,
}

impl Translator<'_> {
    fn regex(&mut self, regex: &Regex) -> Result<TermId> {
        if let Some(&term) = self.known.get(regex) {
            return Ok(term);
        }
        let term = deeper(|| self.shape(regex.shape()))?;
        self.pay()?;
        if regex.is_any_text() {
            self.terms.universal = term;
        }
        self.known.insert(regex.clone(), term);
        Ok(term)
    }

    /// Fails at once if this many more terms would pass the limit.
    fn afford(&mut self, terms: usize) -> Result<()> {
        self.fuel.clone().spend(2 * STEPS_PER_TERM * terms)
    }

    /// The terms are paid for twice, since the expression that they restate is held too.
    fn pay(&mut self) -> Result<()> {
        self.fuel.spend(2 * std::mem::take(&mut self.terms.work))
    }

    fn each(&mut self, regexes: &[Regex]) -> Result<Parts> {
        regexes.iter().map(|regex| self.regex(regex)).collect()
    }

    fn shape(&mut self, shape: &Shape) -> Result<TermId> {
        Ok(match shape {
            Shape::Literal(text) => {
                self.afford(text.chars().count())?;
                let mut tail = EMPTY;
                for c in text.chars().rev() {
                    let head = self.literal(c)?;
                    tail = self.terms.concat(head, tail);
                }
                tail
            }
            Shape::Class(class) => self.class(class),
            Shape::Sequence(parts) => {
                self.afford(parts.len())?;
                let mut tail = EMPTY;
                for part in parts.iter().rev() {
                    let head = self.regex(part)?;
                    tail = self.terms.concat(head, tail);
                }
                tail
            }
            Shape::Choice(options) => {
                let options = self.each(options)?;
                self.terms.or(options)
            }
            Shape::Repeat { body, min, max } => {
                let body = self.regex(body)?;
                self.terms.repeat(body, *min, max.unwrap_or(UNBOUNDED))
            }
            Shape::Intersection(parts) => {
                let parts = self.each(parts)?;
                self.terms.and(parts)
            }
            Shape::Complement(body) => {
                let (any, body) = (self.regex(&Regex::any_text())?, self.regex(body)?);
                self.terms.minus(any, body)
            }
            Shape::Graph(graph) => self.graph(graph)?,
            Shape::Spans(spans) => self.spans(spans)?,
            Shape::Multiple(modulus) => {
                // Each digit leads to its own remainder, so each must be a letter by itself.
                self.each(&[Regex::literal("0123456789"), Regex::any_text()])?;
                self.terms.remainder(*modulus, 0)
            }
        })
    }

    fn literal(&mut self, c: char) -> Result<TermId> {
        self.pay()?;
        Ok(match u8::try_from(c) {
            Ok(byte) if self.speller.direct.contains(byte) => self.character(one(byte), 0, 1),
            _ => self.class(&CharClass::new([ClassUnicodeRange::new(c, c)])),
        })
    }

    fn spans(&mut self, spans: &Arc<Spans>) -> Result<TermId> {
        // This also makes each character a letter by itself.
        let mut unspelled = Vec::new();
        for &c in &spans.characters {
            unspelled.extend((self.literal(c)? == NOTHING).then_some(c));
        }
        let is_spelled = |chunk: &str| chunk.chars().all(|c| unspelled.binary_search(&c).is_err());
        let spans = match unspelled.is_empty() {
            true => spans.clone(),
            false => spans.filtered(is_spelled).into(),
        };
        let start = spans.start();
        self.terms.spans.push(spans);
        Ok(self.terms.span(self.terms.spans.len() as u32 - 1, start))
    }

    fn graph(&mut self, graph: &Graph) -> Result<TermId> {
        self.afford(2 * graph.len() + graph.iter().map(|state| state.edges.len()).sum::<usize>())?;
        let mut edges = Vec::new();
        let mut arriving = vec![Vec::new(); graph.len()];
        for (source, state) in graph.iter().enumerate() {
            edges.push(Vec::new());
            for (label, target) in &state.edges {
                let label = self.regex(label)?;
                if label != NOTHING {
                    edges[source].push((label, *target as usize));
                    arriving[*target as usize].push((label, source));
                }
            }
        }
        let facts = self.graph_facts(graph, &arriving);
        let variable = |facts: Option<Facts>| match facts {
            None => NOTHING,
            Some(facts) if facts.first.is_empty() => EMPTY,
            Some(facts) => self.terms.variable(facts),
        };
        let variables: Vec<_> = facts.into_iter().map(variable).collect();
        for (edges, &variable) in edges.iter().zip(&variables) {
            let options = edges
                .iter()
                .map(|&(label, target)| self.terms.concat(label, variables[target]))
                .collect();
            let body = self.terms.or(options);
            self.terms.define(variable, body);
        }
        Ok(variables[0])
    }

    /// The facts of each state from which an accepting one can be reached, as a least fixed point.
    fn graph_facts(&self, graph: &Graph, arriving: &[Vec<(TermId, usize)>]) -> Vec<Option<Facts>> {
        let mut facts: Vec<_> =
            graph.iter().map(|state| state.accepting.then(|| Facts::empty().in_loop())).collect();
        let mut changed: std::collections::VecDeque<_> =
            (0..graph.len()).filter(|&at| graph[at].accepting).collect();
        while let Some(target) = changed.pop_front() {
            let Some(after) = facts[target] else { continue };
            for &(label, source) in &arriving[target] {
                let known = facts[source].unwrap_or(Facts::NOTHING);
                let merged = known.or(&self.terms[label].then(&after)).in_loop();
                if facts[source].replace(merged) != Some(merged) {
                    changed.push_back(source);
                }
            }
        }
        facts
    }

    fn class(&mut self, class: &CharClass) -> TermId {
        let mut first = ascii_part(class);
        let shortest = match (first & self.speller.direct).is_empty() {
            false => Some(1),
            true => self.speller.paths(class).iter().map(|path| path.len() as u32).min(),
        };
        let Some(shortest) = shortest else { return NOTHING };
        let wide = class.iter().filter(|range| !range.end().is_ascii());
        let wide = Vec::from_iter(wide.map(|range| (range.start().max('\u{80}'), range.end())));
        if wide.is_empty() {
            return self.character(first, 0, shortest);
        }
        for &(low, high) in &wide {
            first = first | ByteSet::range(first_byte(low)..=first_byte(high));
        }
        let classes = &mut self.terms.wide_classes;
        let index = *self.wide_indexes.entry(wide).or_insert_with_key(|wide| {
            // The decoder will spell it out, with all its escapes.
            self.terms.work += 8 * STEPS_PER_TERM;
            classes.push(super::classes::of(wide));
            classes.len() as u32 - 1
        });
        self.character(first, index, shortest)
    }

    /// The class of the ASCII characters in `first`, and of those in the wide class `wide`.
    fn character(&mut self, first: ByteSet, wide: u32, shortest: u32) -> TermId {
        let direct = first & self.speller.direct;
        self.terms.intern(Term::Class([first.0[0], first.0[1]], wide), |_| {
            let one_if = |holds| if holds { Run::only(1) } else { Run::NONE };
            Facts {
                first,
                is_ascii: wide == 0,
                some_digits: one_if(!(direct & digits()).is_empty()),
                all_digits: one_if(direct & digits() == digits()),
                ..Facts::of_length(1, shortest)
            }
        })
    }
}
