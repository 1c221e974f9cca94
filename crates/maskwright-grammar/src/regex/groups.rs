//! Reads groups, and the backreferences and atomic groups that stay regular.

use rustc_hash::{FxHashMap, FxHashSet};

use super::flat;
use super::parser::Parser;
use super::pattern::Pattern;
use crate::Result;
use crate::regular::{Regex, Shape};
use crate::side::Side;

/// The most texts that a group with a backreference may capture.
const MOST_CAPTURES: usize = 256;

/// What is known of the capturing groups.
///
/// A pattern with backreferences is read twice. The first reading learns which groups they name.
/// The second reads what follows such a group once for each text that the group can capture.
#[derive(Default)]
pub(super) struct Captures<'a> {
    opened: usize,
    names: std::collections::HashMap<&'a str, usize>,
    referenced: FxHashSet<usize>,
    /// The number of groups, once the second reading has begun.
    total: Option<usize>,
    has_references: bool,
    texts: FxHashMap<usize, String>,
    /// ECMA-262 matches a lookbehind backwards, so that a reference there precedes its group.
    in_lookbehind: bool,
}

impl Captures<'_> {
    pub(super) fn begin_second_reading(&mut self) -> bool {
        let begins = self.has_references && self.total.is_none();
        if begins {
            self.total = Some(std::mem::take(&mut self.opened));
        }
        begins
    }

    /// The number of the group that starts `rest`, if its text is needed.
    pub(super) fn next_if_referenced(&self, rest: &str) -> Option<usize> {
        self.total?;
        let starts = |heads: &[&str]| heads.iter().any(|head| rest.starts_with(head));
        let is_named = starts(&["(?P<", "(?<"]) && !starts(&["(?<=", "(?<!"]);
        let captures = is_named || (starts(&["("]) && !starts(&["(?"]));
        Some(self.opened + 1)
            .filter(|n| captures && !self.in_lookbehind && self.referenced.contains(n))
    }
}

impl<'a> Parser<'a> {
    /// Reads on from the `(` at `start`. `None` if the group only sets flags.
    pub(super) fn group(&mut self, start: usize) -> Result<Option<Pattern>> {
        if !self.eat("?") {
            self.captures.opened += 1;
            return self.group_body(start).map(Some);
        }
        let looks = [("=", Side::End), ("!", Side::End), ("<=", Side::Start), ("<!", Side::Start)];
        if let Some((head, side)) = looks.into_iter().find(|(head, _)| self.eat(head)) {
            let outer = self.captures.in_lookbehind;
            self.captures.in_lookbehind |= side == Side::Start;
            let body = self.group_body(start)?;
            self.captures.in_lookbehind = outer;
            return Ok(Some(Pattern::look(side, head.ends_with('!'), body)));
        }
        Ok(Some(if self.eat("P<") || self.eat("<") {
            let name = self.group_name(start, ">")?;
            self.captures.opened += 1;
            let number = self.captures.opened;
            // ECMA-262 lets alternatives share a name. No reference to such a name is followed.
            let known = self.captures.names.entry(name).or_insert(number);
            *known = if *known == number { number } else { 0 };
            self.group_body(start)?
        } else if self.eat("P=") {
            self.named_reference(start, ")")?
        } else if self.eat(">") {
            let reordered = self.reordered;
            let body = self.group_body(start)?;
            self.atomic(body, start, reordered)?
        } else if self.eat("(") {
            let message = "a conditional group cannot be enforced; write its cases as alternatives";
            return Err(self.unsupported(start, message));
        } else {
            return self.flag_group(start);
        }))
    }

    fn flag_group(&mut self, start: usize) -> Result<Option<Pattern>> {
        let (outer, mut on) = (self.flags, true);
        loop {
            match self.next() {
                Some(':') => break,
                Some(')') if self.at > start + "(?)".len() => return Ok(None),
                Some('-') if on => on = false,
                Some(letter) if self.flags.set(letter, on) => {}
                _ => {
                    let found = self.since(start);
                    let message =
                        format!("{found} starts no known group; the flags are i, m, s, x, a and u");
                    return Err(self.invalid(start, message));
                }
            }
        }
        let body = self.group_body(start)?;
        self.flags = outer;
        Ok(Some(body))
    }

    fn group_body(&mut self, start: usize) -> Result<Pattern> {
        let outer = self.flags;
        self.depth += 1;
        self.limits.check_nesting(self.depth)?;
        let body = self.alternatives()?;
        self.close_group(start)?;
        (self.flags, self.depth) = (outer, self.depth - 1);
        Ok(body)
    }

    pub(super) fn close_group(&mut self, start: usize) -> Result<()> {
        let message = r"this ( is never closed; add a ), or write \( to match one";
        if self.eat(")") { Ok(()) } else { Err(self.invalid(start, message)) }
    }

    fn group_name(&mut self, start: usize, end: &str) -> Result<&'a str> {
        let name = self.take(usize::MAX, |c| c.is_alphanumeric() || c == '_' || c == '$');
        if !name.starts_with(|c: char| !c.is_numeric()) || !self.eat(end) {
            let message = format!("a group's name must be an identifier, followed by {end}");
            return Err(self.invalid(start, message));
        }
        Ok(name)
    }

    pub(super) fn named_reference(&mut self, start: usize, end: &str) -> Result<Pattern> {
        let name = self.group_name(start, end)?;
        self.reference(self.captures.names.get(name).copied().unwrap_or(usize::MAX), start)
    }

    pub(super) fn reference(&mut self, group: usize, start: usize) -> Result<Pattern> {
        self.captures.has_references = true;
        let Some(total) = self.captures.total else {
            self.captures.referenced.insert(group);
            return Ok(Regex::empty().into());
        };
        if let Some(text) = self.captures.texts.get(&group).cloned() {
            return self.literal(&text);
        }
        let found = self.since(start);
        Err(match group > total {
            true => self.invalid(start, format!("backreference {found} names no group; remove it")),
            false => self.unsupported(
                start,
                format!(
                    "backreference {found} cannot be enforced unless its group always comes just \
                     once before it and captures one of at most {MOST_CAPTURES} texts; remove it"
                ),
            ),
        })
    }

    /// The `body` of a group and the rest of its sequence, for each text that it can capture.
    pub(super) fn each_capture(&mut self, group: usize, body: Pattern) -> Result<Pattern> {
        self.meter.spend(body.as_plain().map_or(0, Regex::size) * MOST_CAPTURES)?;
        let texts = body.as_plain().and_then(|plain| flat::texts(plain, MOST_CAPTURES));
        let Some(texts) = texts.filter(|texts| !texts.is_empty()) else { return Ok(body) };
        let resume = (self.at, self.flags, self.captures.opened);
        let mut options = Vec::new();
        for text in texts {
            (self.at, self.flags, self.captures.opened) = resume;
            let captured = Regex::literal(&text).into();
            self.captures.texts.insert(group, text);
            options.push(Pattern::sequence(&[captured, self.sequence()?]));
            self.meter.spend(100 + self.at - resume.0)?;
        }
        self.captures.texts.remove(&group);
        Ok(Pattern::choice(options))
    }

    /// The first match of `body`, where it is plain which that is: all of it has one
    /// width, but for a repetition at its end. `reordered` is that count before the body was read.
    pub(super) fn atomic(
        &mut self,
        body: Pattern,
        start: usize,
        reordered: usize,
    ) -> Result<Pattern> {
        let is_greedy = self.reordered == reordered;
        let plain = body.as_plain().ok_or_else(|| self.not_regular(start))?;
        let parts = plain.parts();
        let fixed = parts.iter().take_while(|part| flat::width(part).is_some()).count();
        match parts[fixed..].iter().map(Regex::shape).collect::<Vec<_>>()[..] {
            [] => Ok(body),
            [Shape::Repeat { body: unit, max, .. }] if is_greedy && flat::width(unit).is_some() => {
                let stops = Pattern::look(Side::End, true, unit.clone().into());
                let mut options = vec![Pattern::sequence(&[body.clone(), stops])];
                if let Some(max) = *max {
                    let full = Side::End.join(&parts[..fixed], unit.clone().repeat(max, Some(max)));
                    options.push(flat::concatenate(full).into());
                }
                Ok(Pattern::choice(options))
            }
            _ => Err(self.not_regular(start)),
        }
    }

    fn not_regular(&self, start: usize) -> crate::GrammarError {
        let message = format!(
            "{} cannot be enforced: an atomic group or possessive quantifier may only end in one \
             greedy repetition of a fixed width; use an ordinary one",
            self.since(start)
        );
        self.unsupported(start, message)
    }
}
