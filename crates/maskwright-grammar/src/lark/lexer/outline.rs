//! The rules over whole lexemes, in a form with few cases.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::fuse::{Node, NodeId, RuleIndex, Rules};
use crate::side::Side;
use crate::work::{Meter, deeper};

pub(super) type PartId = usize;

#[derive(Clone)]
pub(super) enum Part {
    Empty,
    Lexeme(usize),
    /// What is not split into lexemes, such as a special token. Each side of it is an end of the text.
    Whole(NodeId),
    Then(PartId, PartId),
    Either(Vec<PartId>),
    /// Once or more.
    Loop(PartId),
    Rule(RuleIndex, PartId),
}

const EMPTY: PartId = 0;
/// A greater count is written as half as many pairs, so that its parts grow with its logarithm.
const MOST_IN_A_ROW: u32 = 32;

pub(super) struct Outline {
    pub parts: Vec<Part>,
    pub root: PartId,
}

/// What stands at one end of each part.
pub(super) struct Edges {
    /// Whether the part can have no lexeme at all.
    pub is_optional: Vec<bool>,
    /// The lexemes that can stand there. One more number stands for every [`Part::Whole`].
    pub lexemes: Vec<FixedBitSet>,
}

struct Reader<'r, 'a> {
    rules: &'r Rules<'a>,
    /// The part of each terminal, if there is one, and else `None` for a node that is not one.
    leaf: &'r mut dyn FnMut(NodeId) -> Option<Part>,
    parts: Vec<Part>,
    known: FxHashMap<NodeId, PartId>,
    called: FxHashMap<RuleIndex, PartId>,
    meter: &'r mut Meter,
}

impl Outline {
    /// The rules that `root` reaches. `leaf` gives the part for each node that is a terminal.
    pub fn read(
        rules: &Rules<'_>,
        root: RuleIndex,
        leaf: &mut dyn FnMut(NodeId) -> Option<Part>,
        meter: &mut Meter,
    ) -> Result<Self> {
        let (known, called) = Default::default();
        let mut reader = Reader { rules, leaf, parts: vec![Part::Empty], known, called, meter };
        let root = reader.rule(root)?;
        Ok(Self { parts: reader.parts, root })
    }

    /// The lexemes at one `side` of each part, if those for which `is_skipped` holds are left out.
    pub fn edges(&self, side: Side, is_skipped: &[bool], meter: &mut Meter) -> Result<Edges> {
        let none = FixedBitSet::with_capacity(is_skipped.len() + 1);
        meter.spend(self.parts.len() * is_skipped.len() / 256)?;
        let (mut is_optional, mut lexemes) =
            (vec![false; self.parts.len()], vec![none.clone(); self.parts.len()]);
        loop {
            meter.spend(self.parts.len() * (1 + is_skipped.len() / 1024))?;
            let mut has_changed = false;
            for (id, part) in self.parts.iter().enumerate() {
                let mut own = none.clone();
                let mut take = |&inner: &PartId| {
                    own.union_with(&lexemes[inner]);
                    is_optional[inner]
                };
                let optional = match part {
                    Part::Empty => true,
                    Part::Lexeme(lexeme) => is_skipped[*lexeme] || own.put(*lexeme),
                    Part::Whole(_) => own.put(is_skipped.len()),
                    Part::Then(first, rest) if side == Side::Start => take(first) && take(rest),
                    Part::Then(first, rest) => take(rest) && take(first),
                    Part::Either(options) => options.iter().map(take).filter(|it| *it).count() > 0,
                    Part::Loop(body) | Part::Rule(_, body) => take(body),
                };
                has_changed |= optional != is_optional[id] || own != lexemes[id];
                (is_optional[id], lexemes[id]) = (optional, own);
            }
            if !has_changed {
                return Ok(Edges { is_optional, lexemes });
            }
        }
    }

    /// Sets of lexemes that can stand at one place: at the start, or after the same lexeme.
    pub fn places(&self, is_ignored: &[bool], meter: &mut Meter) -> Result<Vec<FixedBitSet>> {
        let first = self.edges(Side::Start, is_ignored, meter)?.lexemes;
        let last = self.edges(Side::End, is_ignored, meter)?.lexemes;
        let mut places = vec![FixedBitSet::new(); is_ignored.len() + 1];
        for part in &self.parts {
            if let (
                Part::Then(before, _) | Part::Loop(before),
                Part::Then(_, after) | Part::Loop(after),
            ) = (part, part)
            {
                meter.spend(last[*before].count_ones(..))?;
                last[*before].ones().for_each(|lexeme| places[lexeme].union_with(&first[*after]));
            }
        }
        places.push(first[self.root].clone());
        Ok(places)
    }
}

impl Reader<'_, '_> {
    fn add(&mut self, part: Part) -> Result<PartId> {
        self.meter.spend(4)?;
        self.parts.push(part);
        Ok(self.parts.len() - 1)
    }

    fn then(&mut self, first: PartId, rest: PartId) -> Result<PartId> {
        match (first, rest) {
            (EMPTY, only) | (only, EMPTY) => Ok(only),
            _ => self.add(Part::Then(first, rest)),
        }
    }

    fn rule(&mut self, rule: RuleIndex) -> Result<PartId> {
        if let Some(&known) = self.called.get(&rule) {
            return Ok(known);
        }
        let id = self.add(Part::Empty)?;
        self.called.insert(rule, id);
        self.parts[id] = Part::Rule(rule, self.node(self.rules.body(rule))?);
        Ok(id)
    }

    fn node(&mut self, node: NodeId) -> Result<PartId> {
        if let Some(&known) = self.known.get(&node) {
            return Ok(known);
        }
        let rules = self.rules;
        let part = deeper(|| match ((self.leaf)(node), &rules[node]) {
            _ if node == Rules::EMPTY => Ok(EMPTY),
            (Some(leaf), _) => self.add(leaf),
            (_, Node::Call(rule)) => self.rule(*rule),
            (_, Node::Sequence(parts)) => parts.iter().try_rfold(EMPTY, |rest, &part| {
                let first = self.node(part)?;
                self.then(first, rest)
            }),
            (_, Node::Choice(options)) => {
                let options = options.iter().map(|&option| self.node(option));
                options.collect::<Result<_>>().and_then(|options| self.add(Part::Either(options)))
            }
            (_, &Node::Repeat { body, min, max }) => self.repeat(body, min, max),
            _ => self.add(Part::Whole(node)),
        })?;
        self.known.insert(node, part);
        Ok(part)
    }

    /// Counts are unrolled, since the kind of border may change from one time round to the next.
    fn repeat(&mut self, body: NodeId, min: u32, max: Option<u32>) -> Result<PartId> {
        let body = self.node(body)?;
        let (count, rest) = match max {
            Some(max) => (min, self.at_most(body, max - min)?),
            None if min > 0 => (min - 1, self.add(Part::Loop(body))?),
            None => {
                let rounds = self.add(Part::Loop(body))?;
                (0, self.optional(rounds)?)
            }
        };
        self.exactly(body, count, rest)
    }

    fn optional(&mut self, part: PartId) -> Result<PartId> {
        self.add(Part::Either(vec![part, EMPTY]))
    }

    /// `count` times `body`, and then `rest`.
    fn exactly(&mut self, body: PartId, count: u32, rest: PartId) -> Result<PartId> {
        if count <= MOST_IN_A_ROW {
            return (0..count).try_fold(rest, |rest, _| self.then(body, rest));
        }
        let (pair, rest) = (self.then(body, body)?, self.exactly(body, count % 2, rest)?);
        self.exactly(pair, count / 2, rest)
    }

    /// Up to `count` times `body`, with one parse for each number of times.
    fn at_most(&mut self, body: PartId, count: u32) -> Result<PartId> {
        if count == 0 {
            Ok(EMPTY)
        } else if count <= MOST_IN_A_ROW || count.is_multiple_of(2) {
            let rest = self.at_most(body, count - 1)?;
            let some = self.then(body, rest)?;
            self.optional(some)
        } else {
            let pair = self.then(body, body)?;
            let (pairs, last) = (self.at_most(pair, count / 2)?, self.optional(body)?);
            self.then(pairs, last)
        }
    }
}
