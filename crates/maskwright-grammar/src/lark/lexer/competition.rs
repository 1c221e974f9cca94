//! Which terminals a lexer tries at one place, and which of them wins.
//!
//! A grammar does not say which of Lark's lexers it was written for. So there are several settings,
//! from the strictest down, and the first one under which every terminal can be written is taken.

use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Lexeme, Lexer, Rank};
use crate::Result;
use crate::regular::explicit::EDGES_PER_STEP;
use crate::work::Meter;

/// The terminals that are tried beside each one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// None, so that only lookarounds restrict the text.
    Alone,
    /// All of them, as in Lark's basic lexer.
    Everywhere,
    /// Those that can stand at the same place. Keywords also compete with names anywhere else.
    ReservingKeywords,
    /// Those that can stand at the same place, much as in Lark's contextual lexer.
    SamePlace,
}

/// Which of two matching terminals of one priority wins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Winner {
    /// The one that Lark tries first, even if the other would match more.
    FirstTried,
    Longest,
}

/// All of it is by lexeme.
#[derive(PartialEq)]
pub(super) struct Competition {
    pub rivals: Vec<FixedBitSet>,
    /// The rivals of which any match wins, even over a longer one.
    pub superiors: Vec<FixedBitSet>,
    pub ranks: Vec<Rank>,
}

/// How each two lexemes stand to each other, whatever the setting.
pub(super) struct Relations {
    /// For each lexeme, those that can stand at one place with it.
    neighbours: Vec<FixedBitSet>,
    /// For each lexeme, the patterns that Lark tries earlier and that match a start of its text.
    tried_earlier: Vec<FixedBitSet>,
    /// Whether each lexeme has letters and no spaces, as keywords and names do.
    is_word: Vec<bool>,
}

impl Lexer<'_> {
    pub(super) fn relations(&self) -> Result<Relations> {
        let (lexemes, meter) = (&self.lexemes, &mut Meter::normalization(self.limits));
        meter.spend(lexemes.len() * lexemes.len() / 64)?;
        let is_ignored = Vec::from_iter(lexemes.iter().map(|lexeme| lexeme.atom.is_ignored));
        let mut neighbours = vec![FixedBitSet::with_capacity(lexemes.len() + 1); lexemes.len()];
        for place in FxHashSet::from_iter(self.outline.places(&is_ignored, meter)?) {
            meter.spend(place.count_ones(..) * (1 + lexemes.len() / 1024))?;
            place.ones().filter(|&it| it < lexemes.len()).for_each(|it| neighbours[it] |= &place);
        }
        let letters_of = |characters: &mut dyn Iterator<Item = char>| {
            FxHashSet::from_iter(characters.map(|c| self.letters.holding(c)))
        };
        let alphabet = letters_of(&mut ('a'..='z').chain('A'..='Z'));
        let space = letters_of(&mut " ".chars());
        let takes = |lexeme: &Lexeme, letters: &FxHashSet<u32>| {
            lexeme.dfa.0.iter().flat_map(|state| &state.edges).any(|edge| letters.contains(&edge.0))
        };
        let is_word = lexemes.iter().map(|it| takes(it, &alphabet) && !takes(it, &space)).collect();
        let is_pattern = |it: &(_, &Lexeme)| !it.1.atom.rank.is_string && !it.1.is_in_context();
        let patterns = Vec::from_iter(lexemes.iter().enumerate().filter(is_pattern));
        let tried_earlier = lexemes.iter().map(|own| self.tried_before(own, &patterns, meter));
        Ok(Relations { neighbours, tried_earlier: tried_earlier.collect::<Result<_>>()?, is_word })
    }

    /// Lark tries terminals by priority, then by their longest text, then by the length of their
    /// source. A string that a pattern matches is tried with that pattern.
    fn tried_before(
        &self,
        own: &Lexeme,
        patterns: &[(usize, &Lexeme)],
        meter: &mut Meter,
    ) -> Result<FixedBitSet> {
        meter.spend(patterns.len() / 8)?;
        let turn = |it: &Lexeme| (it.atom.rank.longest_text, it.atom.rank.written);
        let (mut own_turn, mut overlapping) = (turn(own), Vec::new());
        for &(number, other) in patterns {
            if other.atom.rank.priority == own.atom.rank.priority
                && turn(other) > turn(own)
                && !own.is_in_context()
            {
                let Overlap { start, whole } = overlap(other, own, meter)?;
                overlapping.extend(start.then_some(number));
                if whole && own.atom.rank.is_string {
                    own_turn = own_turn.max(turn(other));
                }
            }
        }
        Ok(overlapping.into_iter().filter(|&it| turn(&self.lexemes[it]) > own_turn).collect())
    }

    /// Whether a pattern takes text from another that never stands at the same place, as the two
    /// sides of `KEY "=" VALUE` may. Such a grammar is not meant for the basic lexer.
    pub(super) fn needs_context(&self, relations: &Relations) -> bool {
        let is_pattern = |lexeme: usize| {
            let atom = &self.lexemes[lexeme].atom;
            atom.has_pattern && !atom.is_ignored && !atom.ends_itself
        };
        (0..self.lexemes.len()).filter(|&own| is_pattern(own)).any(|own| {
            relations.tried_earlier[own].difference(&relations.neighbours[own]).any(is_pattern)
        })
    }

    pub(super) fn competition(&self, of: &Relations, scope: Scope, winner: Winner) -> Competition {
        let atom = |lexeme: usize| &self.lexemes[lexeme].atom;
        let all = 0..self.lexemes.len();
        // Where terminals have places, a list such as `"int" | "text"` counts as keywords too.
        let ranks = Vec::from_iter(all.clone().map(atom).map(|atom| {
            let is_list = !atom.has_pattern && atom.rank.longest_text < u32::MAX;
            match atom.rank.is_string {
                // Two strings with the same text are one terminal, so neither beats the other.
                true => Rank { longest_text: u32::MAX, written: usize::MAX, ..atom.rank },
                false => Rank { is_string: is_list && scope != Scope::Everywhere, ..atom.rank },
            }
        }));
        let those = |test: &dyn Fn(usize) -> bool| {
            FixedBitSet::from_iter(all.clone().filter(|&it| test(it)))
        };
        let competing = those(&|it| !atom(it).ends_itself);
        let ignored = those(&|it| atom(it).is_ignored);
        let names = those(&|it| of.is_word[it] && !ranks[it].is_string);
        let keywords = those(&|it| of.is_word[it] && ranks[it].is_string);
        let (mut rivals, mut superiors, mut by_priority) = (vec![], vec![], FxHashMap::default());
        for own in all.clone() {
            let near = || &of.neighbours[own] | &ignored;
            let mut others = match scope {
                _ if atom(own).ends_itself => FixedBitSet::new(),
                Scope::Alone => FixedBitSet::new(),
                Scope::Everywhere => competing.clone(),
                Scope::ReservingKeywords if keywords[own] => &near() | &names,
                Scope::ReservingKeywords if names[own] => &near() | &keywords,
                Scope::ReservingKeywords | Scope::SamePlace => near(),
            };
            // Sets of one size can be compared.
            others.grow(all.end + 1);
            others &= &competing;
            let priority = ranks[own].priority;
            let higher = by_priority.entry(priority);
            let mut above =
                higher.or_insert_with(|| those(&|it| ranks[it].priority > priority)).clone();
            if winner == Winner::FirstTried && ranks[own].is_string == atom(own).rank.is_string {
                above |= &of.tried_earlier[own];
            }
            above.grow(all.end + 1);
            above &= &others;
            rivals.push(others);
            superiors.push(above);
        }
        Competition { rivals, superiors, ranks }
    }
}

/// Whether one lexeme matches a start of some text of another, and the whole of some text.
#[derive(Default)]
struct Overlap {
    start: bool,
    whole: bool,
}

fn overlap(one: &Lexeme, other: &Lexeme, meter: &mut Meter) -> Result<Overlap> {
    let (mut overlap, mut met) = (Overlap::default(), FxHashSet::default());
    let has_texts = !one.dfa.0.is_empty() && !other.dfa.0.is_empty();
    let mut pending = Vec::from_iter(has_texts.then_some((0, 0)));
    while let Some((in_one, in_other)) = pending.pop() {
        meter.spend(1 + other.dfa[in_other].edges.len() / EDGES_PER_STEP)?;
        for &(letter, in_other) in &other.dfa[in_other].edges {
            let Some(in_one) = one.dfa[in_one].next(letter) else { continue };
            let matches = one.dfa[in_one].label != 0;
            overlap.start |= matches;
            overlap.whole |= matches && other.dfa[in_other].label != 0;
            pending.extend(met.insert((in_one, in_other)).then_some((in_one, in_other)));
        }
    }
    Ok(overlap)
}
