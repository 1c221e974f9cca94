//! Blurs the counts that are too far off for a short text to meet.
//!
//! `[a-z]{0,70}` and `[a-z]{0,64}` are different states, but for 64 bytes both act as `[a-z]*`.

use rustc_hash::FxHashMap;

use super::terms::{Term, TermId, Terms, UNBOUNDED};
use crate::work::deeper;

/// A term or a state that stands in for another on short texts.
#[derive(Clone, Copy, Debug)]
pub struct Blurred<T> {
    pub model: T,
    /// Up to this many bytes, both have the same texts and the same prefixes of texts.
    pub horizon: u32,
    /// After any prefix, the original has a way to finish in this many bytes.
    pub longest_finish: u32,
}

/// The results so far, by term and reach.
#[derive(Debug, Default)]
pub(super) struct Blurs(FxHashMap<(TermId, u32), Option<Blurred<TermId>>>);

impl Blurs {
    pub fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<((TermId, u32), Option<Blurred<TermId>>)>()
    }

    /// A model whose horizon is at least `reach`, and which is its own model.
    ///
    /// `None` if the term holds an intersection or the like: there a distant count can decide
    /// whether a short prefix leads anywhere. Without those, every `shortest` is exact.
    pub fn of(&mut self, terms: &mut Terms, term: TermId, reach: u32) -> Option<Blurred<TermId>> {
        if let Some(&known) = self.0.get(&(term, reach)) {
            return known;
        }
        let blurred = deeper(|| self.blur(terms, term, reach));
        self.0.insert((term, reach), blurred);
        blurred
    }

    fn blur(&mut self, terms: &mut Terms, term: TermId, reach: u32) -> Option<Blurred<TermId>> {
        let same = Blurred { model: term, horizon: u32::MAX, longest_finish: 0 };
        Some(match terms.term(term).clone() {
            Term::Nothing | Term::Empty => same,
            Term::Bytes(_) => Blurred { longest_finish: 1, ..same },
            Term::Concat(head, tail) => {
                let after_head = terms[tail].shortest;
                let (head, tail) = (self.of(terms, head, reach)?, self.of(terms, tail, reach)?);
                let before_tail = terms[head.model].shortest;
                Blurred {
                    model: terms.concat(head.model, tail.model),
                    horizon: head.horizon.min(tail.horizon.saturating_add(before_tail)),
                    longest_finish: (tail.longest_finish)
                        .max(head.longest_finish.saturating_add(after_head)),
                }
            }
            Term::Or(parts) => {
                let (mut all, mut models) = (same, Vec::with_capacity(parts.len()));
                for &part in parts.iter() {
                    let part = self.of(terms, part, reach)?;
                    all.horizon = all.horizon.min(part.horizon);
                    all.longest_finish = all.longest_finish.max(part.longest_finish);
                    models.push(part.model);
                }
                Blurred { model: terms.or(models), ..all }
            }
            Term::Repeat(body, mut min, mut max) => {
                let later_rounds = terms[body].shortest.saturating_mul(min.saturating_sub(1));
                let Blurred { model, mut horizon, longest_finish } = self.of(terms, body, reach)?;
                let round = terms[model].shortest.max(1);
                if (2..UNBOUNDED).contains(&max) && max.saturating_mul(round) >= reach {
                    (horizon, max) = (horizon.min(max.saturating_mul(round)), UNBOUNDED);
                }
                // Twice the reach, since every state on the way to a minimum gets this horizon.
                let enough = reach.saturating_mul(2) / round + 1;
                if min > enough {
                    (horizon, min) = (horizon.min(enough.saturating_mul(round) - 1), enough);
                }
                Blurred {
                    model: terms.repeat(model, min, max),
                    horizon,
                    longest_finish: longest_finish.saturating_add(later_rounds),
                }
            }
            Term::And(_) | Term::Minus(..) | Term::Variable(_) | Term::Remainder { .. } => {
                return None;
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::Limits;
    use crate::regular::{Alphabet, Automaton, Regex, StateId, Terminal};

    fn next(automaton: &Automaton, state: StateId) -> [StateId; 2] {
        [b'a', b'b'].map(|byte| automaton.next(automaton.state(state), byte).unwrap())
    }

    fn reachable(automaton: &Automaton, start: StateId) -> BTreeSet<StateId> {
        let (mut met, mut open) = (BTreeSet::new(), vec![start]);
        while let Some(state) = open.pop() {
            if state != StateId::DEAD && met.insert(state) {
                open.extend(next(automaton, state));
            }
        }
        met
    }

    /// Checks each state that has a model, and returns how many have.
    fn check(regex: Regex, reach: u32) -> usize {
        let terminal = Terminal::text(regex);
        let automaton = &Automaton::new(&terminal, Alphabet::ALL, &Limits::default()).unwrap();
        let look = |state| (state == StateId::DEAD, automaton.state(state).accepting);
        let mut checked = 0;
        for state in reachable(automaton, automaton.start()) {
            let Some(blurred) = automaton.blurred(state, reach).unwrap() else { continue };
            assert!(blurred.horizon >= reach, "{terminal:?}");
            assert!(automaton.blurred(blurred.model, reach).unwrap().is_none(), "{terminal:?}");
            let mut pairs = BTreeSet::from([(state, blurred.model)]);
            for _ in 0..=blurred.horizon {
                assert!(pairs.iter().all(|pair| look(pair.0) == look(pair.1)), "{terminal:?}");
                let after = |(a, b)| next(automaton, a).into_iter().zip(next(automaton, b));
                pairs = pairs.into_iter().flat_map(after).collect();
            }
            for later in reachable(automaton, state) {
                assert!(automaton.state(later).shortest <= blurred.longest_finish, "{terminal:?}");
            }
            checked += 1;
        }
        checked
    }

    #[test]
    fn a_model_agrees_with_its_state_up_to_the_horizon() {
        let counts = [(0, Some(1)), (0, Some(4)), (2, Some(3)), (1, None), (6, None), (7, Some(8))];
        let [a, b, ab] = ["a", "b", "ab"].map(Regex::literal);
        let inner =
            counts.map(|(min, max)| Regex::sequence([a.clone().repeat(min, max), b.clone()]));
        let bodies =
            [a.clone(), Regex::choice([a.clone(), ab.clone()]), a.clone().repeat(0, Some(2))];
        let mut checked = 0;
        for body in bodies.iter().chain(&inner) {
            for (min, max) in counts {
                let repeated = body.clone().repeat(min, max);
                for regex in [
                    Regex::sequence([ab.clone(), repeated.clone(), b.clone()]),
                    Regex::choice([repeated, Regex::literal("bbbbbbbbb")]),
                ] {
                    checked += check(regex.clone(), 2) + check(regex, 5);
                }
            }
        }
        assert!(checked > 1000, "only {checked} states had a model");
    }
}
