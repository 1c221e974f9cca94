//! Builds an automaton for a pattern with assertions anywhere, by derivatives.
//!
//! A state is what remains of the pattern, the conditions that lookaheads have put on the text to
//! come, and the partial matches of each lookbehind's body. A lookahead within a lookbehind leaves
//! conditions on those partial matches, so the two nest freely.

use std::rc::Rc;

use regex_syntax::hir::ClassUnicodeRange;
use rustc_hash::FxHashMap;

use super::pattern::Pattern;
use super::terms::{Numbering, Term, TermId, Terms};
use super::{classes, flat};
use crate::regular::{CharClass, Graph, GraphState, Regex, partition_characters};
use crate::work::{Meter, deeper};
use crate::{GrammarError, Limits, Result};

/// A condition on the text to come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Condition {
    StartsWith(TermId),
    /// The clause with this number does not hold.
    Not(u32),
}

/// Conditions that all hold. Sorted.
type Clause = Vec<Condition>;
/// Clauses of which one holds.
type Formula = Vec<Clause>;
/// A partial match, which stands if the clause holds, and what remains of it.
type Thread = (Clause, TermId);
/// The threads of each lookbehind, by number.
type Context = Vec<Vec<Thread>>;

/// What a term does at the next character. Its conditions are on the text after that character.
#[derive(Default)]
struct Step {
    /// When it matches here without consuming the character.
    stays: Formula,
    moves: Vec<Thread>,
}

/// A place in the text: a context by number, and the next character unless the text ends.
type Position = (u32, Option<char>);

struct Unfolder<'a> {
    terms: Terms,
    clauses: Numbering<Clause>,
    contexts: Numbering<Rc<Context>>,
    steps: FxHashMap<(TermId, Position), Rc<Step>>,
    successors: FxHashMap<Position, u32>,
    meter: &'a mut Meter,
}

/// The texts that `pattern` matches as a whole.
pub(super) fn unfold(pattern: &Pattern, limits: &Limits, meter: &mut Meter) -> Result<Regex> {
    let mut terms = Terms::new();
    let root = terms.pattern(pattern, meter)?;
    let letters = partition_characters(&terms.classes, meter)?;
    let mut unfolder = Unfolder {
        clauses: Numbering::new(),
        contexts: Numbering::new(),
        steps: FxHashMap::default(),
        successors: FxHashMap::default(),
        terms,
        meter,
    };
    let start = unfolder.terms.behind.values.iter().map(|&body| vec![(Clause::new(), body)]);
    let start = unfolder.contexts.number(Rc::new(start.collect()));
    let mut states = Numbering::new();
    states.number(((Clause::new(), root), start));
    let mut graph = Graph::new();
    while let Some((thread, context)) = states.values.get(graph.len()).cloned() {
        if states.values.len() > limits.automaton_states {
            let what = "the automaton for this regex's lookarounds";
            return Err(GrammarError::limit(what, "automaton_states", limits.automaton_states));
        }
        let accepting = !unfolder.thread(&thread, (context, None))?.stays.is_empty();
        let mut edges = Vec::new();
        if thread.0.is_empty() && !accepting && unfolder.terms.is_plain(thread.1) {
            // No assertion is left, so the rest keeps its counted repetitions as they are.
            let rest = unfolder.terms.regex(thread.1);
            unfolder.meter.spend(rest.size())?;
            edges.push((rest, states.number(((Clause::new(), Terms::EMPTY), start))));
        } else {
            let mut labels = std::collections::BTreeMap::<u32, Vec<ClassUnicodeRange>>::new();
            for letter in &letters {
                let position = (context, Some(letter[0].start()));
                for moved in unfolder.thread(&thread, position)?.moves {
                    let is_settled = moved.0.is_empty() && unfolder.terms.is_plain(moved.1);
                    let context = if is_settled { start } else { unfolder.successor(position)? };
                    unfolder.meter.spend(4 + letter.len() / 16)?;
                    labels.entry(states.number((moved, context))).or_default().extend(letter);
                }
            }
            edges.extend(
                labels.into_iter().map(|(to, ranges)| (flat::one_of(CharClass::new(ranges)), to)),
            );
        }
        graph.push(GraphState { accepting, edges });
    }
    Ok(Regex::graph(without_dead_ends(graph)))
}

fn without_dead_ends(graph: Graph) -> Graph {
    let mut sources = vec![Vec::new(); graph.len()];
    for (from, state) in graph.iter().enumerate() {
        state.edges.iter().for_each(|(_, to)| sources[*to as usize].push(from));
    }
    let mut live = vec![false; graph.len()];
    let mut pending: Vec<_> = (0..graph.len()).filter(|&state| graph[state].accepting).collect();
    while let Some(state) = pending.pop() {
        if !std::mem::replace(&mut live[state], true) {
            pending.append(&mut sources[state]);
        }
    }
    let count =
        |seen: &mut u32, &live: &bool| Some(std::mem::replace(seen, *seen + u32::from(live)));
    let numbers: Vec<_> = live.iter().scan(0, count).collect();
    let renumber = |(mut state, _): (GraphState, _)| {
        state.edges.retain(|(_, to)| live[*to as usize]);
        state.edges.iter_mut().for_each(|(_, to)| *to = numbers[*to as usize]);
        state
    };
    graph.into_iter().zip(&live).filter(|(_, live)| **live).map(renumber).collect()
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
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

    /// When the text from `position` on starts with a match of `term`.
    fn starts_with(&mut self, term: TermId, position: Position) -> Result<Formula> {
        let step = self.step(term, position)?;
        let mut formula = step.stays.clone();
        for (clause, rest) in &step.moves {
            let condition = (*rest != Terms::EMPTY).then_some(Condition::StartsWith(*rest));
            formula.push(self.conjoin(clause, &Vec::from_iter(condition))?);
        }
        Ok(simplified(formula))
    }

    /// `clause`, restated for the text after the next character.
    fn advance(&mut self, clause: &Clause, position: Position) -> Result<Formula> {
        let mut all = vec![Clause::new()];
        for condition in clause {
            let stays = match *condition {
                Condition::StartsWith(term) => self.starts_with(term, position)?,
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

    fn thread(&mut self, (clause, term): &Thread, position: Position) -> Result<Step> {
        let step = self.step(*term, position)?;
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
        for number in 0..self.terms.behind.values.len() {
            let mut threads = self.behind(number, position)?.moves;
            threads.push((Clause::new(), self.terms.behind.values[number]));
            context.push(sorted(threads));
        }
        let number = self.contexts.number(Rc::new(context));
        self.successors.insert(position, number);
        Ok(number)
    }

    fn step(&mut self, term: TermId, position: Position) -> Result<Rc<Step>> {
        self.meter.spend(1)?;
        if let Some(known) = self.steps.get(&(term, position)) {
            return Ok(known.clone());
        }
        let Step { stays, moves } = deeper(|| self.derive(term, position))?;
        self.meter.spend(2 + stays.len() + moves.len())?;
        let step = Rc::new(Step { stays: simplified(stays), moves: sorted(moves) });
        self.steps.insert((term, position), step.clone());
        Ok(step)
    }

    fn followed(&mut self, moves: &[Thread], next: TermId) -> Vec<Thread> {
        moves.iter().map(|(clause, rest)| (clause.clone(), self.terms.then(*rest, next))).collect()
    }

    fn derive(&mut self, term: TermId, position: Position) -> Result<Step> {
        let mut step = Step::default();
        match self.terms.get(term) {
            Term::Empty => step.stays.push(Clause::new()),
            Term::Class(class) => {
                let class = &self.terms.classes[class as usize];
                let holds = position.1.is_some_and(|next| classes::holds(class, next));
                step.moves.extend(holds.then_some((Clause::new(), Terms::EMPTY)));
            }
            Term::Then(first, second) => {
                let first = self.step(first, position)?;
                if !first.stays.is_empty() {
                    let second = self.step(second, position)?;
                    step = self.guarded(&first.stays, &second)?;
                }
                step.moves.extend(self.followed(&first.moves, second));
            }
            Term::Either(options) => {
                for &option in options.iter() {
                    let option = self.step(option, position)?;
                    step.stays.extend_from_slice(&option.stays);
                    step.moves.extend_from_slice(&option.moves);
                }
            }
            Term::Repeat { body, min, max } => {
                let (once, fewer) = (self.step(body, position)?, max.map(|max| max - 1));
                if min > 1 && !once.stays.is_empty() {
                    // Empty matches here can make up the count.
                    let rest = self.terms.repeat(body, 0, fewer);
                    let moves = self.followed(&once.moves, rest);
                    step = self.guarded(&once.stays, &Step { stays: Formula::new(), moves })?;
                }
                let rest = self.terms.repeat(body, min.saturating_sub(1), fewer);
                step.moves.extend(self.followed(&once.moves, rest));
                step.stays = if min == 0 { vec![Clause::new()] } else { once.stays.clone() };
            }
            Term::Ahead(body) => step.stays = self.starts_with(body, position)?,
            Term::Behind(number) => step.stays = self.behind(number as usize, position)?.stays,
            Term::Not(assertion) => {
                let holds = self.step(assertion, position)?.stays.clone();
                step.stays = self.negate(holds);
            }
        }
        Ok(step)
    }
}
