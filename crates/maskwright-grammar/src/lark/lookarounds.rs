//! Puts a terminal's parts together as one pattern, so that a lookaround in one sees the others.

use rustc_hash::FxHashMap;

use super::literal::Text;
use crate::fuse::{Node, NodeId, Rules, Trim};
use crate::regex::{self, Pattern, View};
use crate::regular::Regex;
use crate::work::{Meter, deeper};
use crate::{GrammarError, Limits, Result};

/// What holds for the texts that a node is made of.
#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    /// Whether one of them looks at the text around its own.
    pub looks_outside: bool,
    pub lazy: bool,
    /// Whether one of them is a pattern or a range, and not a string.
    pub has_pattern: bool,
    /// The length of their source.
    pub written: usize,
}

pub(super) struct Composer<'c> {
    texts: &'c FxHashMap<NodeId, Text>,
    limits: &'c Limits,
    summaries: FxHashMap<NodeId, Summary>,
    meter: Meter,
}

impl<'c> Composer<'c> {
    pub fn new(texts: &'c FxHashMap<NodeId, Text>, limits: &'c Limits) -> Self {
        Self { texts, limits, summaries: Default::default(), meter: Meter::normalization(limits) }
    }

    pub fn summary(&mut self, rules: &Rules<'_>, node: NodeId) -> Summary {
        if let Some(text) = self.texts.get(&node) {
            let Text { looks_outside, lazy, is_string, written, .. } = *text;
            return Summary { looks_outside, lazy, has_pattern: !is_string, written };
        } else if let Some(&known) = self.summaries.get(&node) {
            return known;
        }
        // A rule with options may call rules that call it.
        let mut all = *self.summaries.entry(node).or_default();
        for part in rules.parts(node) {
            let own = deeper(|| self.summary(rules, part));
            all.looks_outside |= own.looks_outside;
            all.lazy |= own.lazy;
            all.has_pattern |= own.has_pattern;
            all.written = all.written.saturating_add(own.written);
        }
        self.summaries.insert(node, all);
        all
    }

    /// The texts of a terminal on its own, and its language in context if that says more.
    pub fn compose(&mut self, rules: &Rules<'_>, node: NodeId) -> Result<(Regex, Option<Regex>)> {
        let alone = self.language(rules, node, View::Alone)?;
        let in_context = self.language(rules, node, View::InContext)?;
        let says_more = !regex::ignores_context(&alone, &in_context, self.limits)?;
        Ok((alone, says_more.then_some(in_context)))
    }

    fn language(&mut self, rules: &Rules<'_>, node: NodeId, view: View) -> Result<Regex> {
        self.meter.spend(100)?;
        let summary = self.summary(rules, node);
        let mut parts = || -> Result<Vec<_>> {
            let parts = rules.parts(node).into_iter();
            parts.map(|part| deeper(|| self.language(rules, part, view))).collect()
        };
        Ok(match &rules[node] {
            Node::Text(regex) if !summary.looks_outside => view.of(regex.clone()),
            Node::Call(rule) if rules.is_lexical(*rule) => Regex::choice(parts()?),
            Node::Choice(_) => Regex::choice(parts()?),
            Node::Trim { trim: Trim::Intersection, .. } => Regex::intersection(parts()?),
            Node::Trim { trim: Trim::Complement, .. } => Regex::intersection([
                view.of(Regex::any_text()),
                Regex::choice(parts()?).complement(),
            ]),
            other => {
                let pattern = self.pattern(rules, node)?;
                let shortest =
                    matches!(other, Node::Trim { .. }) || summary.lazy && pattern.has_closer();
                pattern.language(view, shortest, self.limits)?
            }
        })
    }

    fn pattern(&mut self, rules: &Rules<'_>, node: NodeId) -> Result<Pattern> {
        self.meter.spend(10)?;
        let written = self.texts.get(&node).and_then(|text| text.pattern.clone());
        let mut parts = || -> Result<Vec<_>> {
            rules.parts(node).into_iter().map(|part| deeper(|| self.pattern(rules, part))).collect()
        };
        let pattern = match &rules[node] {
            Node::Text(regex) => written.or_else(|| Pattern::plain(regex)),
            Node::Call(rule) if rules.is_lexical(*rule) => Some(Pattern::sequence(&parts()?)),
            Node::Sequence(_) | Node::Trim { trim: Trim::Shortest, .. } => {
                Some(Pattern::sequence(&parts()?))
            }
            Node::Choice(_) => Some(Pattern::choice(parts()?)),
            Node::Repeat { min, max, .. } => Some(Pattern::sequence(&parts()?).repeat(*min, *max)),
            _ => None,
        };
        pattern.ok_or_else(|| {
            GrammarError::unsupported(
                "a lookaround cannot see past its own pattern into `&`, `~`, `%regex`, a rule or \
                 a bound; give it a terminal of its own",
            )
        })
    }
}
