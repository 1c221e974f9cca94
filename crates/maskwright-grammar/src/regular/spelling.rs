//! Spells a regex over characters as terms over bytes.
//!
//! Each spelling is a prefix code, so it commutes with concatenation and with every set operation.

use regex_syntax::hir::ClassUnicodeRange;
use regex_syntax::utf8::Utf8Sequences;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::terms::{EMPTY, Facts, NOTHING, TermId, Terms, UNBOUNDED};
use super::{Alphabet, ByteSet, CharClass, Escapes, Graph, Regex, Shape, Spelling};
use crate::work::deeper;

const SHORT_ESCAPES: [(u8, u8); 7] = [
    (b'"', b'"'),
    (b'\\', b'\\'),
    (8, b'b'),
    (12, b'f'),
    (b'\n', b'n'),
    (b'\r', b'r'),
    (b'\t', b't'),
];

/// One way to write some characters: a set of bytes for each position.
type Path = SmallVec<[ByteSet; 6]>;

pub(super) struct Speller<'a> {
    terms: &'a mut Terms,
    spelling: Spelling,
    alphabet: Alphabet,
    spelled: FxHashMap<Regex, TermId>,
    character: Option<TermId>,
    quote: TermId,
}

impl<'a> Speller<'a> {
    pub fn new(terms: &'a mut Terms, spelling: Spelling, alphabet: Alphabet) -> Self {
        let quote =
            if spelling == Spelling::Utf8 { EMPTY } else { terms.bytes(one(b'"') & alphabet) };
        Self { terms, spelling, alphabet, spelled: FxHashMap::default(), character: None, quote }
    }

    /// The terminal's texts, with quotes where the spelling has them.
    pub fn whole(&mut self, language: &Regex) -> TermId {
        let body = self.regex(language);
        let closed = self.terms.concat(body, self.quote);
        self.terms.concat(self.quote, closed)
    }

    /// The opening quote and the first character.
    pub fn first_character(&mut self) -> TermId {
        let character = self.character();
        self.terms.concat(self.quote, character)
    }

    /// Any one character.
    pub fn character(&mut self) -> TermId {
        let character = self.character.unwrap_or_else(|| self.regex(&Regex::any_char()));
        *self.character.insert(character)
    }

    fn any_text(&mut self) -> TermId {
        let character = self.character();
        let any = self.terms.repeat(character, 0, UNBOUNDED);
        self.terms.universal = [any, self.terms.concat(any, self.quote)];
        any
    }

    fn regex(&mut self, regex: &Regex) -> TermId {
        if let Some(&term) = self.spelled.get(regex) {
            return term;
        }
        let term = if regex.is_any_text() {
            self.any_text()
        } else {
            deeper(|| self.shape(regex.shape()))
        };
        self.spelled.insert(regex.clone(), term);
        term
    }

    fn shape(&mut self, shape: &Shape) -> TermId {
        match shape {
            Shape::Literal(text) => text.chars().rev().fold(EMPTY, |tail, c| {
                let head = match c {
                    'a'..='z' | 'A'..='Z' | '0'..='9'
                        if self.spelling != Spelling::Json(Escapes::Any) =>
                    {
                        self.terms.bytes(one(c as u8) & self.alphabet)
                    }
                    _ => self.class(&CharClass::new([ClassUnicodeRange::new(c, c)])),
                };
                self.terms.concat(head, tail)
            }),
            Shape::Class(class) => self.class(class),
            Shape::Sequence(parts) => parts.iter().rev().fold(EMPTY, |tail, part| {
                let head = self.regex(part);
                self.terms.concat(head, tail)
            }),
            Shape::Choice(options) => {
                let options = options.iter().map(|option| self.regex(option)).collect();
                self.terms.or(options)
            }
            Shape::Repeat { body, min, max } => {
                let body = self.regex(body);
                self.terms.repeat(body, *min, max.unwrap_or(UNBOUNDED))
            }
            Shape::Intersection(parts) => {
                let parts = parts.iter().map(|part| self.regex(part)).collect();
                self.terms.and(parts)
            }
            Shape::Complement(body) => {
                let (any, body) = (self.any_text(), self.regex(body));
                self.terms.minus(any, body)
            }
            Shape::Graph(graph) => self.graph(graph),
            Shape::Multiple(modulus) => {
                // Each digit leads to its own remainder, so each needs a byte class to itself.
                (b'0'..=b'9').for_each(|digit| _ = self.terms.bytes(one(digit)));
                let other = self.regex(&Regex::ranges([('\0', '/'), (':', char::MAX)]));
                self.terms.remainder(*modulus, 0, other)
            }
        }
    }

    fn graph(&mut self, graph: &Graph) -> TermId {
        let mut edges = Vec::new();
        let mut arriving = vec![Vec::new(); graph.len()];
        for (source, state) in graph.iter().enumerate() {
            edges.push(Vec::new());
            for (label, target) in &state.edges {
                let label = self.regex(label);
                if label != NOTHING {
                    edges[source].push((label, *target as usize));
                    arriving[*target as usize].push((label, source));
                }
            }
        }
        let facts = self.graph_facts(graph, &arriving);
        let variable =
            |facts: Option<Facts>| facts.map_or(NOTHING, |facts| self.terms.variable(facts));
        let variables: Vec<_> = facts.into_iter().map(variable).collect();
        for (edges, &variable) in edges.iter().zip(&variables) {
            let options = edges
                .iter()
                .map(|&(label, target)| self.terms.concat(label, variables[target]))
                .collect();
            let body = self.terms.or(options);
            self.terms.define(variable, body);
        }
        variables[0]
    }

    /// The facts of each state from which an accepting one can be reached, as a least fixed point.
    fn graph_facts(&self, graph: &Graph, arriving: &[Vec<(TermId, usize)>]) -> Vec<Option<Facts>> {
        let mut facts: Vec<_> =
            graph.iter().map(|state| state.accepting.then_some(self.terms[EMPTY])).collect();
        let mut changed: std::collections::VecDeque<_> =
            (0..graph.len()).filter(|&at| graph[at].accepting).collect();
        while let Some(target) = changed.pop_front() {
            let Some(after) = facts[target] else { continue };
            for &(label, source) in &arriving[target] {
                let known = facts[source].unwrap_or(self.terms[NOTHING]);
                let merged = known.or(self.terms[label].then(after));
                if facts[source].replace(merged) != Some(merged) {
                    changed.push_back(source);
                }
            }
        }
        facts
    }

    fn class(&mut self, class: &CharClass) -> TermId {
        let mut paths = Vec::new();
        let mut ascii = ByteSet::NONE;
        for range in class.iter() {
            if range.start().is_ascii() {
                ascii = ascii | ByteSet::range(range.start() as u8..=range.end().min('\x7f') as u8);
            }
            if !range.end().is_ascii() {
                let sequences = Utf8Sequences::new(range.start().max('\u{80}'), range.end());
                paths.extend(sequences.map(|bytes| {
                    bytes.into_iter().map(|b| ByteSet::range(b.start..=b.end)).collect()
                }));
            }
        }
        if let Spelling::Json(escapes) = self.spelling {
            push_escapes(class, ascii, escapes, &mut paths);
            ascii = ascii & !(ByteSet::range(0..=0x1f) | one(b'"') | one(b'\\'));
        }
        paths.push(smallvec![ascii]);
        paths.sort_unstable_by(|a, b| a.iter().map(|set| set.0).cmp(b.iter().map(|set| set.0)));
        self.paths(&paths, 0)
    }

    /// Sorted paths that agree before `depth`, with common heads and common tails shared.
    fn paths(&mut self, paths: &[Path], depth: usize) -> TermId {
        let mut branches: Vec<(ByteSet, TermId)> = Vec::new();
        for group in paths.chunk_by(|a, b| a[depth] == b[depth]) {
            let tail =
                if group[0].len() == depth + 1 { EMPTY } else { self.paths(group, depth + 1) };
            match branches.iter_mut().find(|branch| branch.1 == tail) {
                Some(branch) => branch.0 = branch.0 | group[0][depth],
                None => branches.push((group[0][depth], tail)),
            }
        }
        let options = branches.into_iter().map(|(head, tail)| {
            let head = self.terms.bytes(head & self.alphabet);
            self.terms.concat(head, tail)
        });
        let options = options.collect();
        self.terms.or(options)
    }
}

fn one(byte: u8) -> ByteSet {
    ByteSet::from_iter([byte])
}

/// Adds the backslash spellings of `class`, whose ASCII part is `ascii`.
fn push_escapes(class: &CharClass, ascii: ByteSet, escapes: Escapes, paths: &mut Vec<Path>) {
    let mut short: ByteSet =
        SHORT_ESCAPES.iter().filter(|pair| ascii.contains(pair.0)).map(|pair| pair.1).collect();
    if escapes == Escapes::Any {
        short = short | (ascii & one(b'/'));
    } else {
        let has_short: ByteSet = SHORT_ESCAPES.iter().map(|pair| pair.0).collect();
        for high in 0..2 {
            let controls = ascii & ByteSet::range(16 * high..=16 * high + 15) & !has_short;
            let low =
                controls.iter().map(|byte| b"0123456789abcdef"[usize::from(byte & 15)]).collect();
            if !controls.is_empty() {
                let head = [b'\\', b'u', b'0', b'0', b'0' + high].map(one);
                paths.push(head.into_iter().chain([low]).collect());
            }
        }
    }
    if !short.is_empty() {
        paths.push(smallvec![one(b'\\'), short]);
    }
    let lowest = match escapes {
        Escapes::Canonical => return,
        Escapes::NonAscii => 0x80,
        Escapes::Any => 0,
    };
    for range in class.iter() {
        let clip = |low: u32, high: u32| {
            (u32::from(range.start()).max(low), u32::from(range.end()).min(high))
        };
        paths.extend(
            [clip(lowest, 0xd7ff), clip(0xe000, 0xffff)].into_iter().flat_map(unit_escapes),
        );
        let (low, high) = clip(0x1_0000, 0x10_ffff);
        if low <= high {
            for digits in digit_ranges(low - 0x1_0000, high - 0x1_0000, 10, 2) {
                let unit =
                    |base: u32, (low, high): (u32, u32)| unit_escapes((base + low, base + high));
                for lead in unit(0xd800, digits[0]) {
                    paths.extend(
                        unit(0xdc00, digits[1])
                            .map(|trail| lead.iter().copied().chain(trail).collect()),
                    );
                }
            }
        }
    }
}

/// The `\uXXXX` spellings of a range of UTF-16 units.
fn unit_escapes((low, high): (u32, u32)) -> impl Iterator<Item = Path> {
    let hex = |(low, high): (u32, u32)| {
        let digits = &b"0123456789abcdef"[low as usize..=high as usize];
        digits.iter().flat_map(|&digit| [digit, digit.to_ascii_uppercase()]).collect()
    };
    let spell = move |digits: Digits| {
        [one(b'\\'), one(b'u')].into_iter().chain(digits.into_iter().map(hex)).collect()
    };
    digit_ranges(low, high, 4, 4).into_iter().map(spell)
}

/// A range for each digit, the most significant first.
type Digits = SmallVec<[(u32, u32); 4]>;

/// Covers `low..=high` with products of ranges of `count` digits, each of `bits` bits.
fn digit_ranges(mut low: u32, high: u32, bits: u32, count: u32) -> Vec<Digits> {
    let mut products = Vec::new();
    let span = |digits: u32| (1u32 << (bits * digits)) - 1;
    while low <= high {
        let free = (0..count)
            .rev()
            .find(|&digits| low & span(digits) == 0 && low | span(digits) <= high)
            .unwrap_or(0);
        let end = (low | span(free + 1)).min(((high + 1) & !span(free)) - 1);
        let digit = |value: u32, place: u32| value >> (bits * place) & span(1);
        products
            .push((0..count).rev().map(|place| (digit(low, place), digit(end, place))).collect());
        low = end + 1;
    }
    products
}
