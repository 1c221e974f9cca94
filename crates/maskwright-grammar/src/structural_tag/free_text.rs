//! The formats with free text or free tokens, in which a trigger commits to what follows it.

use std::collections::BTreeMap;
use std::mem::discriminant;

use super::node::{Node, Token, token_set};
use super::{Ends, Translator};

use crate::ir::{Builder, ExprId};
use crate::regular::{Regex, Terminal};
use crate::{GrammarError, Result};

/// How often triggered parts occur.
#[derive(Clone, Copy)]
struct Occurrence {
    /// One comes first, with no text before it.
    at_least_one: bool,
    /// Nothing follows the first.
    stop_after_first: bool,
}

impl Occurrence {
    fn of_tags(node: &Node) -> Result<Self> {
        Ok(Self {
            at_least_one: node.flag("at_least_one", false)?,
            stop_after_first: node.flag("stop_after_first", false)?,
        })
    }

    fn of_rules(node: &Node) -> Result<Self> {
        Ok(Self { at_least_one: false, stop_after_first: !node.flag("loop", true)? })
    }
}

/// What `node` excludes from its free text, and the enclosing tag's ends.
fn excluded<'a>(node: &Node<'a>, ends: &Ends<'a>) -> Result<Vec<&'a str>> {
    let mut excluded = node.list("excludes", Node::nonempty_text)?;
    excluded.extend(&ends.texts);
    Ok(excluded)
}

/// The `[trigger, format]` pairs of a dispatch.
fn rules<'a>(node: &Node<'a>) -> Result<Vec<[Node<'a>; 2]>> {
    let list = node.field("rules")?;
    let pair = |rule: Node<'a>| {
        let items: Vec<_> = rule.items()?.take(3).collect();
        items.try_into().map_err(|_| rule.invalid("expected a pair of a trigger and a format"))
    };
    list.nonempty_items()?.map(pair).collect()
}

impl Translator<'_> {
    pub(super) fn any_text<'a>(&mut self, node: &Node<'a>, ends: &Ends<'a>) -> Result<ExprId> {
        let language = self.text_without(&excluded(node, ends)?)?;
        let (max_tokens, max_chars) =
            (node.optional_count("max_tokens")?, node.optional_count("max_chars")?);
        if max_tokens == Some(0) {
            return Ok(Builder::EMPTY);
        }
        Ok(self.builder.terminal(Terminal::capped(language, max_chars, max_tokens)))
    }

    pub(super) fn text_without(&mut self, needles: &[&str]) -> Result<Regex> {
        self.meter.spend(needles.iter().map(|needle| 1 + needle.len() / 16).sum())?;
        Ok(Regex::avoiding(needles))
    }

    /// One ordinary token that is none of `triggers`, not excluded, and not the enclosing tag's
    /// end.
    pub(super) fn other_token<'a>(
        &mut self,
        node: &Node<'a>,
        mut triggers: Vec<Token<'a>>,
        ends: &Ends<'a>,
    ) -> Result<ExprId> {
        triggers.extend(node.list("exclude_tokens", Node::token)?);
        triggers.extend(ends.token);
        Ok(self.builder.tokens(token_set(&triggers, true)))
    }

    pub(super) fn triggered_tags<'a>(
        &mut self,
        node: &Node<'a>,
        tags: &Node<'a>,
        ends: &Ends<'a>,
        read_tag: fn(&mut Self, &Node) -> Result<ExprId>,
    ) -> Result<ExprId> {
        let list = node.field("triggers")?;
        let triggers = list.nonempty_items()?.map(|trigger| trigger.nonempty_text());
        let mut triggers = triggers.collect::<Result<Vec<_>>>()?;
        triggers.sort_unstable();
        triggers.dedup();
        let mut parts = Vec::new();
        for tag in tags.nonempty_items()? {
            self.meter.spend(1 + triggers.len() / 16)?;
            let begin = tag.field("begin")?;
            let text = begin.text()?;
            let mut matching = triggers.iter().filter(|&trigger| text.starts_with(trigger));
            let (Some(&trigger), None) = (matching.next(), matching.next()) else {
                return Err(begin.invalid(format!(
                    "\"{}\" must start with exactly one of the triggers",
                    GrammarError::excerpt(text)
                )));
            };
            parts.push((trigger, read_tag(self, &tag)?));
        }
        let (excluded, occurrence) = (excluded(node, ends)?, Occurrence::of_tags(node)?);
        let needles = [&triggers[..], &excluded].concat();
        let whole = self.text_around(&needles, parts, occurrence)?;
        if occurrence.at_least_one {
            return Ok(whole);
        }
        let before = self.before_triggers(&triggers, &needles)?;
        Ok(self.builder.sequence([before, whole]))
    }

    pub(super) fn dispatch<'a>(&mut self, node: &Node<'a>, ends: &Ends<'a>) -> Result<ExprId> {
        let (mut needles, mut parts) = (excluded(node, ends)?, Vec::new());
        for [pattern, content] in rules(node)? {
            let pattern = pattern.nonempty_text()?;
            let part = [self.markup(pattern), self.format(&content, ends)?];
            needles.push(pattern);
            parts.push((pattern, self.builder.sequence(part)));
        }
        self.text_around(&needles, parts, Occurrence::of_rules(node)?)
    }

    pub(super) fn token_triggered_tags<'a>(
        &mut self,
        node: &Node<'a>,
        ends: &Ends<'a>,
    ) -> Result<ExprId> {
        let list = node.field("trigger_tokens")?;
        let triggers = list.nonempty_items()?.map(|token| token.token());
        let triggers = triggers.collect::<Result<Vec<_>>>()?;
        let (mut reserved, mut parts) = (triggers.clone(), Vec::new());
        for tag in node.field("tags")?.nonempty_items()? {
            self.meter.spend(1 + triggers.len() / 16)?;
            let begin = tag.field("begin")?;
            let token = begin.field("token")?.token()?;
            // Without the vocabulary, a name and an id may be the same token.
            let may_be_it =
                |other: &Token| *other == token || discriminant(other) != discriminant(&token);
            if !triggers.iter().any(may_be_it) {
                return Err(begin.invalid("this token must be one of trigger_tokens"));
            }
            reserved.push(token);
            parts.push(self.tag(&tag)?);
        }
        let token = self.other_token(node, reserved, ends)?;
        let free = self.builder.repeat(token, 0, None);
        Ok(self.interleave(free, parts, Occurrence::of_tags(node)?))
    }

    pub(super) fn token_dispatch<'a>(
        &mut self,
        node: &Node<'a>,
        ends: &Ends<'a>,
    ) -> Result<ExprId> {
        let (mut triggers, mut parts) = (Vec::new(), Vec::new());
        for [trigger, content] in rules(node)? {
            let trigger = trigger.token()?;
            let part = [self.token(trigger), self.format(&content, ends)?];
            triggers.push(trigger);
            parts.push(self.builder.sequence(part));
        }
        let token = self.other_token(node, triggers, ends)?;
        let free = self.builder.repeat(token, 0, None);
        Ok(self.interleave(free, parts, Occurrence::of_rules(node)?))
    }

    fn interleave(&mut self, free: ExprId, parts: Vec<ExprId>, occurrence: Occurrence) -> ExprId {
        let builder = &mut self.builder;
        let part = builder.choice(parts);
        let min = u32::from(occurrence.at_least_one);
        let rest = if occurrence.stop_after_first {
            builder.repeat(part, min, Some(1))
        } else {
            let round = builder.sequence([part, free]);
            builder.repeat(round, min, None)
        };
        if occurrence.at_least_one { rest } else { builder.sequence([free, rest]) }
    }

    /// Text without `needles` around `parts`, each of which comes with the trigger that starts it.
    fn text_around(
        &mut self,
        needles: &[&str],
        parts: Vec<(&str, ExprId)>,
        occurrence: Occurrence,
    ) -> Result<ExprId> {
        let language = self.text_without(needles)?;
        let free = self.builder.terminal(Terminal::text(language.clone()));
        let overlaps = self.overlaps(needles, parts.iter().map(|part| part.0).collect())?;
        if overlaps.is_empty() {
            let parts = parts.into_iter().map(|part| part.1).collect();
            return Ok(self.interleave(free, parts, occurrence));
        }

        // The first needle in the output counts, so `<` may not come before the trigger `<<`.
        let mut groups = BTreeMap::<Vec<&str>, Vec<ExprId>>::new();
        for (trigger, part) in parts {
            self.meter.spend(overlaps.len())?;
            let straddling = overlaps.iter().filter(|(_, tail)| continues(trigger, tail));
            groups.entry(straddling.map(|overlap| overlap.0).collect()).or_default().push(part);
        }
        let (mut bare, mut after_text) = (Vec::new(), Vec::new());
        for (heads, parts) in groups {
            let head = Regex::choice(heads.into_iter().map(Regex::literal));
            let clear = Regex::sequence([Regex::any_text(), head]).complement();
            let text = Terminal::text(Regex::intersection([language.clone(), clear]));
            let (text, parts) = (self.builder.terminal(text), self.builder.choice(parts));
            let parts = self.builder.shared("triggered", parts);
            bare.push(parts);
            after_text.push(self.builder.sequence([text, parts]));
        }
        let builder = &mut self.builder;
        let (first, round) = (builder.choice(bare), builder.choice(after_text));
        let rounds = builder.repeat(round, 0, None);
        Ok(match (occurrence.at_least_one, occurrence.stop_after_first) {
            (true, true) => first,
            (true, false) => builder.sequence([first, rounds, free]),
            (false, true) => builder.choice([round, free]),
            (false, false) => builder.sequence([rounds, free]),
        })
    }

    /// The ways to split a needle into a head that ends free text and a tail that starts a trigger.
    fn overlaps<'a>(
        &mut self,
        needles: &[&'a str],
        mut triggers: Vec<&str>,
    ) -> Result<Vec<(&'a str, &'a str)>> {
        triggers.sort_unstable();
        let mut overlaps = Vec::new();
        for needle in needles {
            for (at, _) in needle.char_indices().skip(1) {
                let (head, tail) = needle.split_at(at);
                self.meter.spend(1 + tail.len() / 64)?;
                let next = triggers.partition_point(|&trigger| trigger <= tail);
                if triggers.get(next).is_some_and(|trigger| continues(trigger, tail)) {
                    overlaps.push((head, tail));
                }
            }
        }
        Ok(overlaps)
    }
}

fn continues(text: &str, prefix: &str) -> bool {
    text.len() > prefix.len() && text.starts_with(prefix)
}
