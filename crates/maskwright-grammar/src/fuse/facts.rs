//! Finds the regular parts of rules, and what it would cost to keep token tables for them.

use rustc_hash::FxHashMap;

use super::{Fuser, Node, NodeId, RuleIndex, Trim};
use crate::Result;
use crate::fields::is_wide_class;
use crate::regex::{as_class, concatenate, unite};
use crate::regular::{Regex, Shape};
use crate::work::deeper;

/// A literal of this many bytes is peculiar to its place, as keywords and keys are.
const WORD_BYTES: usize = 3;
/// A repetition with this bound is a loop. It counts as this many copies of its body at most.
const LOOP_BOUND: u32 = 8;
/// A shared rule of this size is not copied into other terminals.
const LARGE_RULE: usize = 200;
/// A nested sequence or choice with more parts is not flattened.
const MOST_FLATTENED: usize = 16;

/// The widest *lexeme* in a regular part. A lexeme is a rule worth a terminal of its own, whose
/// tables then serve every place that calls it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lexeme {
    None,
    Narrow,
    Wide,
}

/// A regular part.
#[derive(Clone, Debug)]
pub(super) struct Facts {
    pub regex: Regex,
    /// The places that take a wide class, each of which costs a large table.
    pub width: u32,
    pub lexeme: Lexeme,
    /// Whether it has a wide class outside all loops and lexemes. A border just after that class
    /// would cut nearly every token in two.
    pub stepwise: bool,
    /// Whether it has a long literal outside all loops and lexemes.
    pub words: bool,
    /// No text of it has fewer characters.
    pub shortest: u32,
    pub classes: bool,
    pub loops: bool,
}

impl Facts {
    /// Whether it is only literals, which need no tables.
    pub fn is_plain(&self) -> bool {
        !self.classes && !self.loops
    }

    /// Whether a loop over it would go round many times within one token.
    pub fn spins(&self) -> bool {
        self.stepwise || self.shortest <= 1 && self.width <= LOOP_BOUND
    }

    pub fn sequence(parts: &[Self]) -> Self {
        let runs = parts.chunk_by(|one, next| is_small(&one.regex) && is_small(&next.regex));
        let regex = Regex::sequence(runs.map(|run| match run {
            [only] => only.regex.clone(),
            _ => concatenate(run.iter().map(|part| part.regex.clone())),
        }));
        Self { shortest: total_length(parts), ..Self::combine(regex, parts) }
    }

    /// Single characters become one class, so that `(letter | digit){1,99}` bounds a length.
    pub fn choice(options: &[Self]) -> Self {
        let pieces = options.iter().flat_map(|option| match option.regex.shape() {
            Shape::Choice(inner) if is_small(&option.regex) => inner,
            _ => std::slice::from_ref(&option.regex),
        });
        let optional = pieces.clone().any(Regex::is_empty_text);
        let (characters, others): (Vec<_>, Vec<_>) = pieces
            .filter(|piece| !piece.is_empty_text())
            .cloned()
            .partition(|piece| is_small(piece) && as_class(piece).is_some());
        let class = (!characters.is_empty()).then(|| unite(characters));
        let wide =
            matches!(class.as_ref().map(Regex::shape), Some(Shape::Class(c)) if is_wide_class(c));
        let regex = Regex::choice(class.into_iter().chain(others));
        let mut facts = Self::combine(if optional { regex.optional() } else { regex }, options);
        if wide {
            let single = matches!(facts.regex.shape(), Shape::Class(_));
            facts.width = if single { 1 } else { facts.width.max(1) };
            (facts.stepwise, facts.classes) = (true, true);
        }
        facts
    }

    pub fn repeat(self, min: u32, max: Option<u32>) -> Self {
        let regex = match self.regex.shape() {
            Shape::Repeat { body, min: least @ (0 | 1), .. } if max.is_none() && min <= 1 => {
                body.clone().repeat(min * least, None)
            }
            _ => self.regex.clone().repeat(min, max),
        };
        Self { regex, ..self.counted(min, max) }
    }

    fn counted(self, min: u32, max: Option<u32>) -> Self {
        let width = self.width.saturating_mul(max.unwrap_or(min).clamp(1, LOOP_BOUND));
        let shortest = self.shortest.saturating_mul(min);
        match max {
            Some(max) if max < LOOP_BOUND => Self { width, shortest, ..self },
            _ => Self { width, shortest, loops: true, stepwise: false, words: false, ..self },
        }
    }

    fn combine(regex: Regex, parts: &[Self]) -> Self {
        let any = |flag: fn(&Self) -> bool| parts.iter().any(flag);
        let is_word = matches!(regex.shape(), Shape::Literal(text) if text.len() >= WORD_BYTES);
        Self {
            width: parts.iter().fold(0, |width, part| part.width.saturating_add(width)),
            lexeme: parts.iter().map(|part| part.lexeme).max().unwrap_or(Lexeme::None),
            stepwise: any(|part| part.stepwise),
            words: any(|part| part.words) || is_word,
            shortest: parts.iter().map(|part| part.shortest).min().unwrap_or(u32::MAX),
            classes: any(|part| part.classes),
            loops: any(|part| part.loops),
            regex,
        }
    }

    /// The facts of a finished expression, which is never split.
    pub fn of(regex: &Regex) -> Self {
        let facts = Self::measure(regex, &mut FxHashMap::default());
        match regex.shape() {
            Shape::Literal(_) => facts,
            _ => Self { classes: true, words: false, ..facts },
        }
    }

    fn measure(regex: &Regex, known: &mut FxHashMap<usize, Self>) -> Self {
        if let Some(facts) = known.get(&regex.address()) {
            return facts.clone();
        }
        let measure = |part| deeper(|| Self::measure(part, known));
        let parts: Vec<_> = regex.shape().operands().map(measure).collect();
        let facts = Self::combine(regex.clone(), &parts);
        let facts = match regex.shape() {
            Shape::Literal(text) => {
                return Self { shortest: text.chars().take(2).count() as u32, ..facts };
            }
            Shape::Class(class) => {
                let wide = is_wide_class(class);
                return Self {
                    width: wide.into(),
                    stepwise: wide,
                    shortest: 1,
                    classes: true,
                    ..facts
                };
            }
            Shape::Sequence(_) => Self { shortest: total_length(&parts), ..facts },
            Shape::Choice(_) | Shape::Intersection(_) => facts,
            Shape::Repeat { min, max, .. } => facts.counted(*min, *max),
            Shape::Complement(_) => Self { width: facts.width.max(1), ..facts }.counted(0, None),
            Shape::Graph(_) | Shape::Spans(_) | Shape::Multiple(_) => facts.counted(0, None),
        };
        known.insert(regex.address(), facts.clone());
        facts
    }
}

fn total_length(parts: &[Facts]) -> u32 {
    parts.iter().fold(0, |length, part| part.shortest.saturating_add(length))
}

/// Whether `regex` is cheap to copy into a flat sequence, choice or class. Copying any other would
/// make a long chain of rules quadratic.
fn is_small(regex: &Regex) -> bool {
    let is_short = |part: &Regex| match part.shape() {
        Shape::Literal(text) => text.len() <= LARGE_RULE,
        Shape::Class(class) => class.ranges().len() <= LARGE_RULE,
        _ => true,
    };
    match regex.shape() {
        Shape::Sequence(parts) => parts.len() <= MOST_FLATTENED && parts.iter().all(is_short),
        Shape::Choice(options) => options.len() <= MOST_FLATTENED,
        _ => is_short(regex),
    }
}

impl Fuser<'_> {
    /// `None` if the node is not regular, or calls a rule that is not yet known to be.
    pub(super) fn facts(&mut self, node: NodeId) -> Result<Option<Facts>> {
        self.facts.resize(self.rules.nodes.len(), None);
        if let Some(known) = &self.facts[node.0] {
            return Ok(known.clone());
        }
        self.meter.spend(1)?;
        let facts = deeper(|| self.work_out(node))?;
        self.provisional.extend(facts.is_none().then_some(node));
        self.facts[node.0] = Some(facts.clone());
        Ok(facts)
    }

    fn work_out(&mut self, node: NodeId) -> Result<Option<Facts>> {
        let mut parts = Vec::new();
        for operand in self.rules[node].operands().to_vec() {
            let Some(facts) = self.facts(operand)? else { return Ok(None) };
            parts.push(facts);
        }
        let regexes = parts.iter().map(|part| part.regex.clone());
        let trimmed = match &self.rules[node] {
            Node::Text(regex) => return Ok(Some(Facts::of(regex))),
            Node::Call(rule) => return Ok(self.regular[rule.0].clone()),
            Node::Sequence(_) => return Ok(Some(Facts::sequence(&parts))),
            Node::Choice(_) => return Ok(Some(Facts::choice(&parts))),
            Node::Repeat { min, max, .. } => return Ok(parts.pop().map(|f| f.repeat(*min, *max))),
            Node::Finished(_) | Node::Trim { trim: Trim::Bounded { .. }, .. } => return Ok(None),
            Node::Trim { trim: Trim::Intersection, .. } => Regex::intersection(regexes),
            Node::Trim { trim: Trim::Complement, .. } => Regex::choice(regexes).complement(),
            Node::Trim { trim: Trim::Shortest, .. } => {
                let texts = Regex::choice(regexes);
                let longer = Regex::sequence([texts.clone(), Regex::any_char().plus()]);
                Regex::intersection([texts, longer.complement()])
            }
        };
        let facts = Facts::combine(trimmed, &parts).counted(0, None);
        Ok(Some(Facts { width: facts.width.max(1), lexeme: Lexeme::None, ..facts }))
    }

    /// Records whether a rule that does not reach itself is regular.
    pub(super) fn learn(&mut self, rule: RuleIndex) -> Result<()> {
        self.regular[rule.0] = self.facts(self.rules.body(rule))?.map(|facts| {
            if !self.is_lexeme(rule, &facts) {
                return facts;
            }
            let large = facts.regex.size() > LARGE_RULE;
            let lexeme = if facts.width > 0 || large { Lexeme::Wide } else { Lexeme::Narrow };
            Facts { lexeme, stepwise: facts.stepwise && !facts.loops, words: false, ..facts }
        });
        Ok(())
    }

    pub(super) fn is_lexeme(&self, rule: RuleIndex, body: &Facts) -> bool {
        let reused = self.outside_calls[rule.0] > 1 || self.rules.rules[rule.0].lexical;
        reused && (body.loops || body.regex.size() > LARGE_RULE)
    }
}
