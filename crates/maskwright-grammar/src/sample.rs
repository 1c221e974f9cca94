//! Short random outputs of a grammar, for a person to see what it allows.
//!
//! An output is derived from the top down. Each part gets some *slack*: the bytes that it may spend
//! beyond its shortest text. A part without slack takes its shortest way, so every derivation ends.

mod lengths;
mod text;

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::ir::{Definition, Expr, ExprId, Members, Other};
use crate::regular::Terminal;
use crate::work::{Meter, deeper};
use crate::{Grammar, GrammarError, Limits, Result};
use lengths::{BYTE, Lengths, NO_TEXT};

/// The slack of a whole output: about two lines.
const SLACK_BYTES: u64 = 160;
/// How often a key is drawn again, each time longer, if it is taken already.
const MOST_KEY_DRAWS: usize = 64;

impl Grammar {
    /// A short, readable output, drawn at random. The same `seed` gives the same output, within one
    /// release. A named token is written as its name, and one that has only an id as `<[id]>`.
    pub fn sample(&self, seed: u64) -> Result<String> {
        let meter = Meter::mask(&Limits::default());
        let (random, lengths) = (Rng::with_seed(seed), Lengths::default());
        let mut sampler =
            Sampler { random, lengths, meter, output: Vec::new(), may_space: false, depth: 0 };
        let definition = self.definition();
        sampler.lengths.measure(definition, &mut sampler.meter)?;
        if sampler.lengths.of(definition, definition.root) == NO_TEXT {
            return Err(GrammarError::invalid("no text matches the grammar"));
        }
        sampler.write(definition, definition.root, SLACK_BYTES * BYTE)?;
        Ok(String::from_utf8_lossy(&sampler.output).into_owned())
    }
}

struct Sampler<'a> {
    random: Rng,
    lengths: Lengths<'a>,
    meter: Meter,
    output: Vec<u8>,
    /// Whether the last terminal may take one more space.
    may_space: bool,
    depth: usize,
}

impl<'a> Sampler<'a> {
    /// Writes a text of an expression that has one, and returns the slack that is left.
    fn write(&mut self, definition: &'a Definition, id: ExprId, slack: u64) -> Result<u64> {
        // Depth is charged for, so that the limit is met long before the stack has taken all memory.
        self.meter.spend(1 + self.depth / 64)?;
        self.depth += 1;
        let left = deeper(|| self.write_parts(definition, id, slack));
        self.depth -= 1;
        left
    }

    fn write_parts(&mut self, definition: &'a Definition, id: ExprId, slack: u64) -> Result<u64> {
        let shortest = self.lengths.of(definition, id);
        match &definition[id] {
            Expr::Literal(text) | Expr::Markup(text) => Ok(self.push(text, slack)),
            Expr::Terminal(terminal) => {
                let (text, may_space) = self.text(terminal, usize::from(slack > 0), 0)?;
                self.append(&text);
                self.may_space |= may_space;
                Ok(slack.saturating_sub((text.len() as u64 * BYTE).saturating_sub(shortest)))
            }
            Expr::Token(set) => Ok(match (self.random.choice(&set.names), set.ids.first()) {
                (Some(name), _) if !set.negated => self.push(name, slack),
                (_, Some(ids)) if !set.negated => self.push(&format!("<[{}]>", ids.start()), slack),
                _ => self.push("a", slack),
            }),
            Expr::Mark(_) => Ok(slack),
            Expr::IfToken { present, .. } => self.write(definition, *present, slack),
            Expr::Call(rule) => self.write(definition, definition[*rule].body, slack),
            Expr::Embed(inner) => self.write(inner.definition(), inner.definition().root, slack),
            Expr::Sequence(parts) => {
                parts.iter().try_fold(slack, |slack, &part| self.share(definition, part, slack))
            }
            Expr::Choice(options) => {
                let excess = |option| self.lengths.of(definition, option) - shortest;
                let mut affordable: Vec<_> = options.iter().map(|&it| (it, excess(it))).collect();
                affordable.retain(|&(_, excess)| excess <= slack);
                // The shortest option is often the dull one, such as `{}`, so it is drawn less.
                let mut draw = || affordable[self.random.usize(..affordable.len())];
                let (option, excess) = Some(draw()).filter(|it| it.1 > 0).unwrap_or_else(draw);
                self.write(definition, option, slack - excess)
            }
            Expr::Repeat { body, min, max } => {
                let (each, mut slack) = (self.lengths.of(definition, *body), slack);
                for count in 0..max.unwrap_or(u32::MAX) {
                    if count >= *min && !self.buys_another(count - min, each, &mut slack) {
                        break;
                    }
                    slack = self.share(definition, *body, slack)?;
                }
                Ok(slack)
            }
            Expr::Members(members) => self.members(definition, members, slack),
        }
    }

    fn push(&mut self, text: &str, slack: u64) -> u64 {
        self.append(text.as_bytes());
        slack
    }

    fn append(&mut self, bytes: &[u8]) {
        if let Some(&next) = bytes.first()
            && std::mem::take(&mut self.may_space)
            && self.output.last().is_some_and(|&last| text::wants_space(last, next))
        {
            self.output.push(b' ');
        }
        self.output.extend(bytes);
    }

    /// Writes a part with only some of the slack, so that the first part cannot take it all.
    fn share(&mut self, definition: &'a Definition, id: ExprId, slack: u64) -> Result<u64> {
        let kept = self.random.u64(..=slack / 8);
        Ok(kept + self.write(definition, id, slack - kept)?)
    }

    /// Decides on an optional part of this `length`, after `taken` like it, and pays for it.
    fn buys_another(&mut self, taken: u32, length: u64, slack: &mut u64) -> bool {
        let chance = if taken == 0 { 0.6 } else { 0.35 };
        let is_bought = length <= *slack && self.random.f32() < chance;
        *slack -= if is_bought { length } else { 0 };
        is_bought
    }

    fn text(
        &mut self,
        terminal: &'a Terminal,
        size: usize,
        turns: usize,
    ) -> Result<(Vec<u8>, bool)> {
        let automaton = self.lengths.automaton(terminal)?;
        let mut writer =
            text::Writer { automaton, random: &mut self.random, meter: &mut self.meter };
        writer.text(terminal.window(), size, turns)
    }

    fn members(
        &mut self,
        definition: &'a Definition,
        members: &'a Members,
        mut slack: u64,
    ) -> Result<u64> {
        let (declared, others) = self.lengths.of_members(definition, members)?;
        let mut is_chosen: Vec<_> = members.declared.iter().map(|it| it.required).collect();
        let mut classes: Vec<_> = members.others.iter().filter(|it| it.required).collect();
        let mut count = (classes.len() + is_chosen.iter().filter(|it| **it).count()) as u32;

        let mut optional = Vec::from_iter(
            (0..declared.len()).filter(|&it| !is_chosen[it] && declared[it] < NO_TEXT),
        );
        self.random.shuffle(&mut optional);
        let class =
            (0..others.len()).min_by_key(|&it| others[it]).filter(|&it| others[it] < NO_TEXT);
        let cheapest_class = class.map_or(NO_TEXT, |class| others[class]);
        // What the shortest length has paid for each member that the minimum still calls for. A
        // dearer one must take the difference from the slack, or a recursion might never end.
        let mut paid = Vec::from_iter(optional.iter().map(|&it| declared[it].min(cheapest_class)));
        paid.sort_unstable();
        paid.truncate(members.min.saturating_sub(count) as usize);
        let is_map = optional.is_empty() && count == 0;
        let (most, mut extras) = (members.max.unwrap_or(u32::MAX), 0);
        for &index in &optional {
            let place = paid.partition_point(|&it| it < declared[index]).min(paid.len().max(1) - 1);
            if let Some(more) = paid.get(place).map(|&it| declared[index].saturating_sub(it)) {
                is_chosen[index] = more <= slack;
                if is_chosen[index] {
                    slack -= more;
                    paid.remove(place);
                }
            } else if count < most {
                // A long list of optional keys or of unique values is shown by a few of them.
                is_chosen[index] = self.buys_another(extras / 4, declared[index], &mut slack);
            }
            count += u32::from(is_chosen[index]);
            extras += u32::from(is_chosen[index]);
        }
        // Undeclared keys say little about an object, unless it has no others.
        while let Some(class) = class
            && (count < members.min
                || (is_map
                    && count < most.min(3)
                    && self.buys_another(count, cheapest_class, &mut slack)))
        {
            self.meter.spend(1)?;
            classes.push(&members.others[class]);
            count += 1;
        }

        let mut taken: BTreeSet<_> =
            members.declared.iter().map(|it| it.key.as_bytes().to_vec()).collect();
        let mut undeclared = Vec::new();
        for class in classes {
            if let Some(key) = self.new_key(class, &mut taken, members)? {
                undeclared.push((key, class.value));
            } else if count > members.min && !class.required {
                count -= 1;
            } else {
                // The class has run out of keys, so a declared one has to take this place.
                let spare = optional.iter().filter(|&&it| !is_chosen[it] && !class.required);
                let fault =
                    || GrammarError::invalid("too few distinct keys were found for a sample");
                let index = *spare.min_by_key(|&&it| declared[it]).ok_or_else(fault)?;
                is_chosen[index] = true;
            }
        }
        let chosen = members.declared.iter().zip(is_chosen).filter(|it| it.1);
        let list = chosen.map(|(it, _)| (it.key.as_bytes().to_vec(), it.value)).chain(undeclared);
        let mut is_first = true;
        for (key, value) in list {
            if !std::mem::take(&mut is_first) {
                self.write(definition, members.separator, 0)?;
            }
            self.append(&key);
            slack = self.share(definition, value, slack)?;
        }
        Ok(slack)
    }

    /// A key of `class` that is not yet `taken`. It is taken from then on, if keys are `distinct`.
    fn new_key(
        &mut self,
        class: &'a Other,
        taken: &mut BTreeSet<Vec<u8>>,
        members: &Members,
    ) -> Result<Option<Vec<u8>>> {
        let mut found = None;
        for draw in 0..MOST_KEY_DRAWS {
            found = Some(self.text(&class.key, 1 + draw / 8, 1 + draw / 2)?.0)
                .filter(|key| !taken.contains(&members.identity(key)));
            if found.is_some() {
                break;
            }
        }
        if found.is_none() {
            let automaton = self.lengths.automaton(&class.key)?;
            let mut writer =
                text::Writer { automaton, random: &mut self.random, meter: &mut self.meter };
            found = writer.text_outside(class.key.window(), taken)?;
            // A new text may still be an earlier item, with its members in another order.
            while let Some(key) = found.take_if(|key| taken.contains(&members.identity(key))) {
                taken.insert(key);
                found = writer.text_outside(class.key.window(), taken)?;
            }
        }
        taken.extend(found.as_ref().filter(|_| members.distinct).map(|key| members.identity(key)));
        Ok(found)
    }
}
