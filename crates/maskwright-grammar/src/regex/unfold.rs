//! Builds an automaton for a pattern with assertions anywhere, by derivatives.
//!
//! A state is what remains of the pattern, the conditions that lookaheads have put on the text to
//! come, and the partial matches of each lookbehind's body. A lookahead within a lookbehind leaves
//! conditions on those partial matches, so the two nest freely.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::pattern::Pattern;
use super::residuals::{Residual, ResidualId, Residuals};
use crate::regular::explicit::{Explicit, Letters, State};
use crate::regular::{Numbering, Regex, classes, sorted};
use crate::work::{Meter, deeper};
use crate::{GrammarError, Limits, Result};

/// A condition on the text to come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Condition {
    StartsWith(ResidualId),
    /// The clause with this number does not hold.
    Not(u32),
}

/// Conditions that all hold. Sorted.
type Clause = Vec<Condition>;
/// Clauses of which one holds.
type Formula = Vec<Clause>;
/// A partial match, which stands if the clause holds, and what remains of it.
type Thread = (Clause, ResidualId);
/// The threads of each lookbehind, by number.
type Context = Vec<Vec<Thread>>;

/// What a residual does at the next character. Its conditions are on the text after that character.
#[derive(Default)]
struct Step {
    /// When it matches here without consuming the character.
    stays: Formula,
    moves: Vec<Thread>,
}

/// A place in the text: a context by number, and the next character unless the text ends.
type Position = (u32, Option<char>);

struct Unfolder<'a> {
    residuals: Residuals,
    clauses: Numbering<Clause>,
    contexts: Numbering<Rc<Context>>,
    steps: FxHashMap<(ResidualId, Position), Rc<Step>>,
    successors: FxHashMap<Position, u32>,
    meter: &'a mut Meter,
}

/// The texts that `pattern` matches as a whole.
pub(super) fn unfold(pattern: &Pattern, limits: &Limits, meter: &mut Meter) -> Result<Regex> {
    let mut residuals = Residuals::new();
    let root = residuals.pattern(pattern, meter)?;
    let letters = Letters::of_classes(&residuals.classes, meter)?;
    let mut unfolder = Unfolder {
        clauses: Numbering::new(),
        contexts: Numbering::new(),
        steps: FxHashMap::default(),
        successors: FxHashMap::default(),
        residuals,
        meter,
    };
    let start = unfolder.residuals.behind.values.iter().map(|&body| vec![(Clause::new(), body)]);
    let start = unfolder.contexts.number(Rc::new(start.collect()));
    let mut states = Numbering::new();
    states.number(((Clause::new(), root), start));
    let (mut automaton, mut rests) = (Explicit::default(), Vec::new());
    while let Some((thread, context)) = states.values.get(automaton.0.len()).cloned() {
        if states.values.len() > limits.automaton_states {
            let what = "the automaton for this regex's lookarounds";
            return Err(GrammarError::limit(what, "automaton_states", limits.automaton_states));
        }
        let accepting = !unfolder.thread(&thread, (context, None))?.stays.is_empty();
        let mut edges = Vec::new();
        if thread.0.is_empty() && !accepting && unfolder.residuals.is_plain(thread.1) {
            // No assertion is left, so the rest keeps its counted repetitions as they are.
            let rest = unfolder.residuals.regex(thread.1);
            unfolder.meter.spend(rest.size())?;
            let end = states.number(((Clause::new(), Residuals::EMPTY), start));
            edges.push((letters.count() + rests.len() as u32, end));
            rests.push(rest);
        } else {
            for (letter, sample) in letters.samples() {
                let position = (context, Some(sample));
                for moved in unfolder.thread(&thread, position)?.moves {
                    let is_settled = moved.0.is_empty() && unfolder.residuals.is_plain(moved.1);
                    let context = if is_settled { start } else { unfolder.successor(position)? };
                    unfolder.meter.spend(4 + letters.range_count(letter) / 16)?;
                    edges.push((letter, states.number((moved, context))));
                }
            }
        }
        automaton.0.push(State { label: accepting.into(), edges });
    }
    Ok(automaton.trimmed().to_regex(&letters, &rests))
}

fn simplified(formula: Formula) -> Formula {
    if formula.contains(&Clause::new()) { vec![Clause::new()] } else { sorted(formula) }
}

impl Unfolder<'_> {
    fn conjoin(&mut self, first: &Clause, second: &Clause) -> Result<Clause> {
        self.meter.spend(1 + (first.len() + second.len()) / 4)?;
        Ok(sorted([&first[..], second].concat()))
    }

    /// `step`, but only where `guard` holds.
    fn guarded(&mut self, guard: &Formula, step: &Step) -> Result<Step> {
        let mut result = Step::default();
        for clause in guard {
            for other in &step.stays {
                result.stays.push(self.conjoin(clause, other)?);
            }
            for (other, rest) in &step.moves {
                result.moves.push((self.conjoin(clause, other)?, *rest));
            }
        }
        Ok(result)
    }

    fn negate(&mut self, formula: Formula) -> Formula {
        if formula.contains(&Clause::new()) {
            return Formula::new();
        }
        let negated = formula.into_iter().map(|clause| Condition::Not(self.clauses.number(clause)));
        vec![sorted(negated.collect())]
    }

    /// When the text from `position` on starts with a match of `residual`.
    fn starts_with(&mut self, residual: ResidualId, position: Position) -> Result<Formula> {
        let step = self.step(residual, position)?;
        let mut formula = step.stays.clone();
        for (clause, rest) in &step.moves {
            let condition = (*rest != Residuals::EMPTY).then_some(Condition::StartsWith(*rest));
            formula.push(self.conjoin(clause, &Vec::from_iter(condition))?);
        }
        Ok(simplified(formula))
    }

    /// `clause`, restated for the text after the next character.
    fn advance(&mut self, clause: &Clause, position: Position) -> Result<Formula> {
        let mut all = vec![Clause::new()];
        for condition in clause {
            let stays = match *condition {
                Condition::StartsWith(residual) => self.starts_with(residual, position)?,
                Condition::Not(number) => {
                    let inner = self.clauses.values[number as usize].clone();
                    let inner = deeper(|| self.advance(&inner, position))?;
                    self.negate(inner)
                }
            };
            all = simplified(self.guarded(&all, &Step { stays, moves: Vec::new() })?.stays);
        }
        Ok(all)
    }

    fn thread(&mut self, (clause, residual): &Thread, position: Position) -> Result<Step> {
        let step = self.step(*residual, position)?;
        if step.stays.is_empty() && step.moves.is_empty() {
            return Ok(Step::default());
        }
        let guard = self.advance(clause, position)?;
        self.guarded(&guard, &step)
    }

    /// What the lookbehind with this number does at `position`.
    fn behind(&mut self, number: usize, position: Position) -> Result<Step> {
        let context = self.contexts.values[position.0 as usize].clone();
        let mut all = Step::default();
        for thread in &context[number] {
            let step = self.thread(thread, position)?;
            all.stays.extend(step.stays);
            all.moves.extend(step.moves);
        }
        Ok(all)
    }

    /// The context after the next character.
    fn successor(&mut self, position: Position) -> Result<u32> {
        if let Some(&known) = self.successors.get(&position) {
            return Ok(known);
        }
        let mut context = Context::new();
        for number in 0..self.residuals.behind.values.len() {
            let mut threads = self.behind(number, position)?.moves;
            threads.push((Clause::new(), self.residuals.behind.values[number]));
            context.push(sorted(threads));
        }
        let number = self.contexts.number(Rc::new(context));
        self.successors.insert(position, number);
        Ok(number)
    }

    fn step(&mut self, residual: ResidualId, position: Position) -> Result<Rc<Step>> {
        self.meter.spend(1)?;
        if let Some(known) = self.steps.get(&(residual, position)) {
            return Ok(known.clone());
        }
        let Step { stays, moves } = deeper(|| self.derive(residual, position))?;
        self.meter.spend(2 + stays.len() + moves.len())?;
        let step = Rc::new(Step { stays: simplified(stays), moves: sorted(moves) });
        self.steps.insert((residual, position), step.clone());
        Ok(step)
    }

    fn followed(&mut self, moves: &[Thread], next: ResidualId) -> Vec<Thread> {
        moves
            .iter()
            .map(|(clause, rest)| (clause.clone(), self.residuals.then(*rest, next)))
            .collect()
    }

    fn derive(&mut self, residual: ResidualId, position: Position) -> Result<Step> {
        let mut step = Step::default();
        match self.residuals.get(residual) {
            Residual::Empty => step.stays.push(Clause::new()),
            Residual::Class(class) => {
                let class = &self.residuals.classes[class as usize];
                let holds = position.1.is_some_and(|next| classes::holds(class, next));
                step.moves.extend(holds.then_some((Clause::new(), Residuals::EMPTY)));
            }
            Residual::Then(first, second) => {
                let first = self.step(first, position)?;
                if !first.stays.is_empty() {
                    let second = self.step(second, position)?;
                    step = self.guarded(&first.stays, &second)?;
                }
                step.moves.extend(self.followed(&first.moves, second));
            }
            Residual::Either(options) => {
                for &option in options.iter() {
                    let option = self.step(option, position)?;
                    step.stays.extend_from_slice(&option.stays);
                    step.moves.extend_from_slice(&option.moves);
                }
            }
            Residual::Repeat { body, min, max } => {
                let (once, fewer) = (self.step(body, position)?, max.map(|max| max - 1));
                if min > 1 && !once.stays.is_empty() {
                    // Empty matches here can make up the count.
                    let rest = self.residuals.repeat(body, 0, fewer);
                    let moves = self.followed(&once.moves, rest);
                    step = self.guarded(&once.stays, &Step { stays: Formula::new(), moves })?;
                }
                let rest = self.residuals.repeat(body, min.saturating_sub(1), fewer);
                step.moves.extend(self.followed(&once.moves, rest));
                step.stays = if min == 0 { vec![Clause::new()] } else { once.stays.clone() };
            }
            Residual::Ahead(body) => step.stays = self.starts_with(body, position)?,
            Residual::Behind(number) => step.stays = self.behind(number as usize, position)?.stays,
            Residual::Not(assertion) => {
                let holds = self.step(assertion, position)?.stays.clone();
                step.stays = self.negate(holds);
            }
        }
        Ok(step)
    }
}
