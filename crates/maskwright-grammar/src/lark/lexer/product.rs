//! Writes the rules again, with only the texts that the lexer splits as they do.
//!
//! This is the intersection of a context-free and a regular language. The textbook's has a copy of
//! each rule for each pair of borders. Here a copy serves all the borders before it that its first
//! lexemes cannot tell apart, and ends at all those that what follows cannot tell apart. So most
//! rules keep one copy.
//!
//! Throughout, a part stands for its texts with at least one lexeme. Its user sees to the other case.

use std::collections::BTreeMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::Lexeme;
use super::borders::{Border, Borders};
use super::outline::{Edges, Outline, Part, PartId};
use crate::Result;
use crate::fuse::{Node, NodeId, RuleIndex, Rules};
use crate::regular::Regex;
use crate::regular::explicit::{Explicit, Letters};
use crate::side::Side;
use crate::work::{Meter, deeper};

pub(super) struct Product<'p, 'a> {
    rules: &'p mut Rules<'a>,
    outline: &'p Outline,
    lexemes: &'p [Lexeme],
    letters: &'p Letters,
    borders: Borders,
    first: Edges,
    meter: &'p mut Meter,
    /// By a part's first lexemes, the border that stands for each border.
    alike: FxHashMap<FixedBitSet, Rc<[Border]>>,
    /// The borders at which a part can end, and the last pass in which they were looked for.
    ends: FxHashMap<(PartId, Border), (FixedBitSet, usize)>,
    pass: usize,
    has_grown: bool,
    copies: FxHashMap<(PartId, Border, FixedBitSet), NodeId>,
    terminals: FxHashMap<(Explicit, Option<Regex>), NodeId>,
    /// The lexemes that some output holds.
    pub written: FixedBitSet,
}

impl<'p, 'a> Product<'p, 'a> {
    pub fn new(
        rules: &'p mut Rules<'a>,
        outline: &'p Outline,
        lexemes: &'p [Lexeme],
        letters: &'p Letters,
        borders: Borders,
        meter: &'p mut Meter,
    ) -> Result<Self> {
        let first = outline.edges(Side::Start, &vec![false; lexemes.len()], meter)?;
        let (alike, ends, copies, terminals) = Default::default();
        let written = FixedBitSet::with_capacity(lexemes.len());
        Ok(Self {
            rules,
            outline,
            lexemes,
            letters,
            borders,
            first,
            meter,
            alike,
            ends,
            pass: 0,
            has_grown: true,
            copies,
            terminals,
            written,
        })
    }

    /// The texts of the whole grammar, or `None` if the lexer allows them all.
    pub fn write(&mut self) -> Result<Option<NodeId>> {
        while std::mem::take(&mut self.has_grown) {
            self.pass += 1;
            self.ends(self.outline.root, 0)?;
        }
        if self.changes_nothing()? {
            // The rules as they were written keep their counts, which the outline has unrolled.
            let met = self.ends.keys().map(|&(part, _)| &self.outline.parts[part]);
            for part in met {
                if let &Part::Lexeme(lexeme) = part {
                    self.written.insert(lexeme);
                }
            }
            return Ok(None);
        }
        let some = self.copy(self.outline.root, 0, &self.borders.last.clone())?;
        let may_be_empty = self.first.is_optional[self.outline.root] && self.borders.last[0];
        Ok(Some(if may_be_empty { self.rules.repeat(some, 0, Some(1)) } else { some }))
    }

    /// Whether each lexeme keeps all its texts wherever it stands, and every text may end.
    fn changes_nothing(&mut self) -> Result<bool> {
        let may_all_end = self.ends(self.outline.root, 0)?.is_subset(&self.borders.last);
        if !may_all_end || self.lexemes.iter().any(Lexeme::is_in_context) {
            return Ok(false);
        }
        for (&(part, from), (ends, _)) in &self.ends {
            let is_kept = match self.outline.parts[part] {
                Part::Lexeme(lexeme) => {
                    let texts = self.borders.passages[lexeme].texts(from, ends, self.meter)?;
                    texts == self.lexemes[lexeme].dfa
                }
                Part::Whole(_) => self.borders.last[from],
                _ => true,
            };
            if !is_kept {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// For each border, the first one after which `part` has the same texts.
    fn alike(&mut self, part: PartId) -> Result<Rc<[Border]>> {
        let (first, borders) = (&self.first.lexemes[part], &self.borders);
        if let Some(known) = self.alike.get(first) {
            return Ok(known.clone());
        }
        self.meter.spend(borders.count * (1 + first.count_ones(..) / 8))?;
        let mut met = FxHashMap::default();
        let alike = (0..borders.count).map(|border| {
            let starts = first.ones().map(|lexeme| match borders.passages.get(lexeme) {
                Some(passage) => passage.starts[border],
                None => borders.last[border].then_some(0),
            });
            *met.entry(Vec::from_iter(starts)).or_insert(border)
        });
        Ok(self.alike.entry(first.clone()).or_insert(alike.collect()).clone())
    }

    fn no_borders(&self) -> FixedBitSet {
        FixedBitSet::with_capacity(self.borders.count)
    }

    /// Where `part` can end if it starts at `from`. Recursion sees what the last pass found, so
    /// this is complete only after a pass in which nothing has grown.
    fn ends(&mut self, part: PartId, from: Border) -> Result<FixedBitSet> {
        self.meter.spend(4 + (self.lexemes.len() + self.borders.count) / 1024)?;
        let (from, mut found) = (self.alike(part)?[from], self.no_borders());
        let (known, pass) = self.ends.entry((part, from)).or_insert_with(|| (found.clone(), 0));
        let (shape, earlier) = (&self.outline.parts[part], std::mem::replace(pass, self.pass));
        if earlier == self.pass || earlier > 0 && matches!(shape, Part::Lexeme(_)) {
            return Ok(known.clone());
        }
        deeper(|| {
            match *shape {
                Part::Lexeme(lexeme) => {
                    found = self.borders.passages[lexeme].ends(from, self.meter)?
                }
                Part::Whole(_) => found.set(0, self.borders.last[from]),
                _ => {}
            }
            for option in self.options(part) {
                found.union_with(&self.ends(option, from)?);
            }
            if let Some((head, tail, is_optional)) = self.steps(part) {
                let (middles, alike) = (self.ends(head, from)?, self.alike(tail)?);
                for middle in
                    std::collections::BTreeSet::from_iter(middles.ones().map(|it| alike[it]))
                {
                    found.union_with(&self.ends(tail, middle)?);
                }
                found.extend(middles.ones().filter(|_| is_optional));
            }
            Result::<()>::Ok(())
        })?;
        let before = self.ends.insert((part, from), (found.clone(), self.pass));
        self.has_grown |= before.is_none_or(|before| before.0 != found);
        Ok(found)
    }

    /// The parts whose texts are texts of `part` too.
    fn options(&self, part: PartId) -> Vec<PartId> {
        match &self.outline.parts[part] {
            Part::Either(options) => options.clone(),
            Part::Rule(_, body) => vec![*body],
            Part::Then(head, tail) if self.first.is_optional[*head] => vec![*tail],
            _ => Vec::new(),
        }
    }

    /// Its other texts: one part, then another, and whether that one may be left out.
    fn steps(&self, part: PartId) -> Option<(PartId, PartId, bool)> {
        match self.outline.parts[part] {
            Part::Then(head, tail) => Some((head, tail, self.first.is_optional[tail])),
            Part::Loop(body) => Some((body, part, true)),
            _ => None,
        }
    }

    /// The texts of `part` that lead from the border `from` to one of `to`.
    fn copy(&mut self, part: PartId, from: Border, to: &FixedBitSet) -> Result<NodeId> {
        self.meter.spend(16)?;
        let (from, to) = (self.alike(part)?[from], to & &self.ends(part, from)?);
        let key = (part, from, to.clone());
        if to.is_clear() {
            return Ok(Rules::NOTHING);
        } else if let Some(&known) = self.copies.get(&key) {
            self.rules.share(known);
            return Ok(known);
        }
        // What can lead back to itself is a rule, and so has a node before it has a body.
        let rule = match self.outline.parts[part] {
            Part::Rule(original, _) => Some(self.rules.declare_like(original)),
            Part::Loop(_) => Some(self.rules.declare("loop", false)),
            _ => None,
        };
        let call = rule.map(|rule| self.rules.add(Node::Call(rule)));
        self.copies.extend(call.map(|call| (key.clone(), call)));
        let body = deeper(|| self.body(part, from, &to))?;
        rule.into_iter().for_each(|rule: RuleIndex| self.rules.redefine(rule, body));
        Ok(*self.copies.entry(key).or_insert(body))
    }

    fn body(&mut self, part: PartId, from: Border, to: &FixedBitSet) -> Result<NodeId> {
        let mut options = match self.outline.parts[part] {
            Part::Lexeme(lexeme) => return self.terminal(lexeme, from, to),
            Part::Whole(node) => return Ok(node),
            _ => Vec::new(),
        };
        if let Some((head, tail, is_optional)) = self.steps(part) {
            // The head's ends are grouped by what may follow them: the tail's texts, and nothing.
            let (mut groups, alike) = (BTreeMap::new(), self.alike(tail)?);
            for middle in self.ends(head, from)?.ones() {
                let goes_on = !self.ends(tail, middle)?.is_disjoint(to);
                let key = (goes_on.then_some(alike[middle]), is_optional && to[middle]);
                groups.entry(key).or_insert_with(|| self.no_borders()).insert(middle);
            }
            groups.remove(&(None, false));
            if tail == part && groups.keys().eq([&(Some(from), true)]) {
                let body = self.copy(head, from, &groups[&(Some(from), true)])?;
                return Ok(self.rules.repeat(body, 1, None));
            }
            for ((next, may_stop), middles) in groups {
                let head = self.copy(head, from, &middles)?;
                let tail = next.map_or(Ok(Rules::NOTHING), |next| self.copy(tail, next, to))?;
                let tail = if may_stop { self.rules.repeat(tail, 0, Some(1)) } else { tail };
                options.push(self.rules.sequence([head, tail]));
            }
        }
        for option in self.options(part) {
            options.push(self.copy(option, from, to)?);
        }
        Ok(self.rules.choice(options))
    }

    fn terminal(&mut self, number: usize, from: Border, to: &FixedBitSet) -> Result<NodeId> {
        self.written.insert(number);
        let lexeme = &self.lexemes[number];
        let texts = self.borders.passages[number].texts(from, to, self.meter)?;
        if !lexeme.is_in_context() && texts == lexeme.dfa {
            return Ok(lexeme.node);
        }
        let rules = &mut *self.rules;
        Ok(*self.terminals.entry((texts, lexeme.counted.clone())).or_insert_with_key(
            |(texts, counted)| {
                let rule = match rules[lexeme.node] {
                    Node::Call(original) => rules.declare_like(original),
                    _ => rules.declare("PATTERN", true),
                };
                let body = rules.text(Regex::intersection(
                    [texts.to_regex(self.letters, &[])].into_iter().chain(counted.clone()),
                ));
                rules.redefine(rule, body);
                rules.add(Node::Call(rule))
            },
        ))
    }
}
