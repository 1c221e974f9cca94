//! Draws the borders of the terminals, and writes the grammar.
//!
//! Two costs pull against each other. A token that crosses a border is followed byte by byte, so
//! what repeats character by character must stay whole. But each wide state of each distinct
//! terminal costs a table, so lexemes are not copied into their callers, and words stay literals.

use rustc_hash::FxHashMap;

use super::facts::{Facts, Lexeme};
use super::{Fuser, Node, NodeId, RuleIndex, Trim};
use crate::ir::{Builder, ExprId, RuleId};
use crate::regular::{Regex, Shape, Terminal};
use crate::work::deeper;
use crate::{Grammar, GrammarError, Result};

/// Parts are not joined into a terminal of a greater [`Regex::size`], unless the source is as
/// large.
const LARGEST_TERMINAL: usize = 10_000;
/// A regular grammar within these bounds is one terminal.
const SMALL_GRAMMAR_SIZE: usize = 500;
const SMALL_GRAMMAR_WIDTH: u32 = 6;

struct Emitter<'a> {
    fuser: Fuser<'a>,
    largest: usize,
    rules: FxHashMap<RuleIndex, RuleId>,
    parts: FxHashMap<RuleIndex, RuleIndex>,
    undefined: Vec<RuleIndex>,
}

impl Fuser<'_> {
    pub(super) fn emit(self, root: RuleIndex) -> Result<Grammar> {
        let largest = LARGEST_TERMINAL + 2 * self.rules.nodes.len();
        let (rules, parts, undefined) = Default::default();
        let mut emitter = Emitter { fuser: self, largest, rules, parts, undefined };
        let root = match emitter.as_one_terminal(root)? {
            Some(regex) => emitter.terminal(regex),
            None => emitter.call(root),
        };
        while let Some(rule) = emitter.undefined.pop() {
            let body = emitter.rule(rule)?;
            emitter.fuser.rules.builder.define(emitter.rules[&rule], body);
        }
        Ok(emitter.fuser.rules.builder.finish(root))
    }
}

impl Emitter<'_> {
    fn builder(&mut self) -> &mut Builder {
        &mut self.fuser.rules.builder
    }

    fn as_one_terminal(&mut self, root: RuleIndex) -> Result<Option<Regex>> {
        if let Some(facts) = &self.fuser.regular[root.0]
            && facts.regex.size() <= self.largest
        {
            let small =
                facts.regex.size() <= SMALL_GRAMMAR_SIZE && facts.width <= SMALL_GRAMMAR_WIDTH;
            return Ok((small && !facts.is_plain()).then(|| facts.regex.clone()));
        }
        // Rules that are the states of an automaton are huge as an expression, if they have one.
        let automaton = self.fuser.as_automaton(root)?;
        Ok(automaton.filter(|regex| regex.size() <= 4 * self.largest))
    }

    fn terminal(&mut self, regex: Regex) -> ExprId {
        let builder = self.builder();
        match regex.shape() {
            Shape::Literal(text) => builder.literal(text),
            _ => builder.fields(&regex).unwrap_or_else(|| {
                builder.terminal(Terminal::text(regex).with_repetition_as_length())
            }),
        }
    }

    fn call(&mut self, rule: RuleIndex) -> ExprId {
        let rules = &mut self.fuser.rules;
        let id = *self.rules.entry(rule).or_insert_with(|| {
            self.undefined.push(rule);
            rules.builder.rule(rules.rules[rule.0].name)
        });
        rules.builder.call(id)
    }

    /// Calls the options of `rule` that a loop does not take as text. They get a rule of their own,
    /// since they may hold that very loop.
    fn call_part(&mut self, rule: RuleIndex, options: NodeId) -> ExprId {
        let fuser = &mut self.fuser;
        let part = *self.parts.entry(rule).or_insert_with(|| {
            let part = fuser.rules.declare(fuser.rules.rules[rule.0].name, false);
            fuser.rules.define(part, options, 0);
            fuser.outside_calls.push(1);
            part
        });
        self.call(part)
    }

    fn rule(&mut self, rule: RuleIndex) -> Result<ExprId> {
        let body = self.fuser.rules.body(rule);
        match self.joinable(body)? {
            Some(facts)
                if self.fuser.is_lexeme(rule, &facts)
                    && !facts.is_plain()
                    && (facts.lexeme != Lexeme::Wide
                        || facts.stepwise
                        || self.fuser.rules.rules[rule.0].lexical) =>
            {
                Ok(self.terminal(facts.regex))
            }
            _ => self.node(body),
        }
    }

    /// The node's facts, if it may be part of a terminal.
    fn joinable(&mut self, node: NodeId) -> Result<Option<Facts>> {
        Ok(self.fuser.facts(node)?.filter(|facts| facts.regex.size() <= self.largest))
    }

    fn node(&mut self, node: NodeId) -> Result<ExprId> {
        self.fuser.meter.spend(1)?;
        let facts = self.joinable(node)?;
        let whole = facts.clone().filter(|facts| is_loose(facts) && !facts.is_plain());
        deeper(|| match (self.fuser.rules[node].clone(), whole) {
            (Node::Text(regex), _) => Ok(self.terminal(regex)),
            (Node::Finished(expr), _) => Ok(expr),
            (Node::Call(rule), _) => Ok(self.call(rule)),
            (Node::Trim { trim, operands, at }, _) => self.trim(node, trim, &operands, at),
            (_, Some(facts)) => Ok(self.terminal(facts.regex)),
            (Node::Sequence(_), _) => self.sequence(node),
            (Node::Choice(_), _) => self.choice(node),
            (Node::Repeat { body, min, max }, _) => match facts {
                Some(facts)
                    if self
                        .joinable(body)?
                        .is_some_and(|body| body.stepwise || max.is_none() && body.spins()) =>
                {
                    Ok(self.terminal(facts.regex))
                }
                _ => self.repeat(body, min, max),
            },
        })
    }

    /// The operands of a sequence or a choice, with those of the same kind opened up.
    fn flatten(&mut self, node: NodeId) -> Result<Vec<NodeId>> {
        let kind = std::mem::discriminant(&self.fuser.rules[node]);
        let (mut flat, mut pending) = (Vec::new(), vec![node]);
        while let Some(next) = pending.pop() {
            self.fuser.meter.spend(1)?;
            let keep = next != node
                && self.joinable(next)?.is_some_and(|facts| is_loose(&facts) && !facts.is_plain());
            match &self.fuser.rules[next] {
                inner if !keep && std::mem::discriminant(inner) == kind => {
                    pending.extend(inner.operands().iter().rev());
                }
                _ => flat.push(next),
            }
        }
        Ok(flat)
    }

    fn sequence(&mut self, node: NodeId) -> Result<ExprId> {
        let (mut parts, mut run) = (Vec::new(), Vec::<(NodeId, Facts)>::new());
        for part in self.flatten(node)? {
            let facts = self.joinable(part)?;
            let joins = run.last().zip(facts.as_ref()).is_some_and(|((_, last), next)| {
                let fits_in = |facts: &Facts| facts.lexeme == Lexeme::None && !facts.words;
                fits_in(last) && fits_in(next) || last.stepwise && next.width > 0
            });
            if !joins {
                self.join(std::mem::take(&mut run), Facts::sequence, &mut parts)?;
            }
            match facts {
                Some(facts) => run.push((part, facts)),
                None => parts.push(self.node(part)?),
            }
        }
        self.join(run, Facts::sequence, &mut parts)?;
        Ok(self.builder().sequence(parts))
    }

    fn choice(&mut self, node: NodeId) -> Result<ExprId> {
        let (mut options, mut regular) = (Vec::new(), Vec::new());
        for option in self.flatten(node)? {
            match self.joinable(option)? {
                Some(facts)
                    if facts.lexeme == Lexeme::None && !facts.words && !facts.is_plain() =>
                {
                    regular.push((option, facts));
                }
                _ => options.push(self.node(option)?),
            }
        }
        self.join(regular, Facts::choice, &mut options)?;
        Ok(self.builder().choice(options))
    }

    /// Writes `parts` to `written`, as one terminal if that is worth it.
    fn join(
        &mut self,
        parts: Vec<(NodeId, Facts)>,
        combine: fn(&[Facts]) -> Facts,
        written: &mut Vec<ExprId>,
    ) -> Result<()> {
        let (nodes, facts): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let joined = (nodes.len() > 1).then(|| combine(&facts));
        match joined.filter(|facts| !facts.is_plain() && facts.regex.size() <= self.largest) {
            Some(facts) => written.push(self.terminal(facts.regex)),
            None => {
                for node in nodes {
                    written.push(self.node(node)?);
                }
            }
        }
        Ok(())
    }

    /// Writes `(R | N)*` as `R* (N R*)*`, where `R` is what would be taken character by character.
    fn repeat(&mut self, body: NodeId, min: u32, max: Option<u32>) -> Result<ExprId> {
        let (mut regular, mut others) = (Vec::new(), Vec::new());
        if min <= 1 && max.is_none() {
            self.sort_options(body, &mut regular, &mut others)?;
        }
        let text = Facts::choice(&regular);
        if !text.spins() || text.regex.size() > self.largest {
            let body = self.node(body)?;
            return Ok(self.builder().repeat(body, min, max));
        }
        let others = self.fuser.rules.choice(others);
        let others = match self.fuser.rules[body] {
            Node::Call(rule) => self.call_part(rule, others),
            _ => self.node(others)?,
        };
        let run = self.terminal(text.repeat(min, None).regex);
        let builder = self.builder();
        if min == 1 {
            let step = builder.choice([run, others]);
            return Ok(builder.repeat(step, 1, None));
        }
        let step = builder.sequence([others, run]);
        let steps = builder.repeat(step, 0, None);
        Ok(builder.sequence([run, steps]))
    }

    /// Sorts the options of a loop's body, or of the rule that is its body.
    fn sort_options(
        &mut self,
        body: NodeId,
        regular: &mut Vec<Facts>,
        others: &mut Vec<NodeId>,
    ) -> Result<()> {
        let rules = &self.fuser.rules;
        let choice = if let Node::Call(rule) = rules[body] { rules.body(rule) } else { body };
        if !matches!(rules[choice], Node::Choice(_)) {
            return Ok(());
        }
        for option in self.flatten(choice)? {
            match self.joinable(option)? {
                Some(facts) if facts.lexeme == Lexeme::None || facts.stepwise => {
                    regular.push(facts)
                }
                _ => others.push(option),
            }
        }
        Ok(())
    }

    fn trim(&mut self, node: NodeId, trim: Trim, operands: &[NodeId], at: usize) -> Result<ExprId> {
        let bounded = matches!(trim, Trim::Bounded { .. });
        let Some(Facts { regex, .. }) =
            self.fuser.facts(if bounded { operands[0] } else { node })?
        else {
            let name = match trim {
                Trim::Intersection => "`&`",
                Trim::Complement => "`~`",
                Trim::Shortest => "`lazy` or `suffix`",
                Trim::Bounded { max_tokens: Some(_), .. } => "`max_tokens`",
                Trim::Bounded { .. } => "`max_chars`",
            };
            let error = GrammarError::unsupported(format!(
                "{name} is only enforced on regular text, without nesting, tokens, %json or other \
                 bounds inside; move it to a part that has none"
            ));
            let rules = &self.fuser.rules;
            return rules.refusals.defer(rules.locate(error, at)).map(|()| Builder::EMPTY);
        };
        Ok(match trim {
            Trim::Bounded { max_chars, max_tokens } => {
                self.builder().terminal(Terminal::capped(regex, max_chars, max_tokens))
            }
            _ => self.terminal(regex),
        })
    }
}

/// Whether a terminal for this part copies nothing that is better shared or left as a literal.
fn is_loose(facts: &Facts) -> bool {
    !facts.words
        && match facts.lexeme {
            Lexeme::None => true,
            Lexeme::Narrow => facts.width == 0 && facts.regex.size() <= SMALL_GRAMMAR_SIZE,
            Lexeme::Wide => false,
        }
}
