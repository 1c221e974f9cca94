//! Restricts which terminals may stand next to each other: by their lookarounds, and if asked, as a
//! lexer that takes the longest match would.
//!
//! Nothing of this is left for the engine to do. The lexer is a finite automaton (`machine`), and
//! between two lexemes it is in one of few states (`borders`). The rules (`outline`) are written
//! again with those states built in (`product`). The result is an ordinary grammar, so its masks are
//! exact, and a way that the lexer bars is never entered.

mod borders;
mod dfa;
mod machine;
mod outline;
mod product;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use crate::fuse::{NodeId, RuleIndex, Rules};
use crate::regex::BORDER;
use crate::regular::Regex;
use crate::work::Meter;
use crate::{GrammarError, Limits, Result};
use borders::Borders;
use dfa::{Dfa, Letters};
use outline::{Outline, Part};
use product::Product;

/// A terminal that a rule or `%ignore` uses.
#[derive(Clone, Default)]
pub(super) struct Atom {
    /// Its offset in the source.
    pub at: usize,
    pub rank: Rank,
    pub is_ignored: bool,
    /// Whether it is made of more than strings.
    pub has_pattern: bool,
    /// Whether options such as `lazy` say where it ends, so that it takes no part in longest match.
    pub ends_itself: bool,
    /// Its language in context, if it looks at the text around its own.
    pub in_context: Option<Regex>,
}

/// Of two terminals that match the same text, the greater wins. This is Lark's order.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub priority: i64,
    /// Whether it is written as a string, as a keyword is.
    pub is_string: bool,
    pub longest_text: u32,
    /// The length of its source.
    pub written: usize,
}

/// The atoms that have one language.
struct Lexeme {
    node: NodeId,
    dfa: Dfa,
    /// What holds for any of them.
    atom: Atom,
}

impl Lexeme {
    fn is_in_context(&self) -> bool {
        self.atom.in_context.is_some()
    }
}

/// For each lexeme, those that the lexer tries beside it.
type Rivals = Vec<FixedBitSet>;

struct Lexer<'l> {
    outline: Outline,
    lexemes: Vec<Lexeme>,
    letters: Letters,
    limits: &'l Limits,
}

/// The rules, and the new root that has the texts of `root` which the lexer allows.
pub(super) fn restrict<'a>(
    rules: Rules<'a>,
    root: RuleIndex,
    atoms: &FxHashMap<NodeId, Atom>,
    longest_match: bool,
    limits: &Limits,
) -> Result<(Rules<'a>, RuleIndex)> {
    let (mut rules, languages) = rules.languages(root, atoms.keys().copied(), limits)?;
    let mut lexer = Lexer::new(&rules, root, atoms, &languages, limits)?;
    let rivals = lexer.rivals(|_, _| longest_match);
    let (mut body, mut unwritten) = lexer.write(&mut rules, &rivals)?;
    if longest_match && !unwritten.is_empty() {
        // Such a grammar may be written for the contextual lexer, which Lark's LALR parser uses.
        let rivals = lexer.make_contextual()?;
        let contextual = lexer.write(&mut rules, &rivals)?;
        if contextual.1.is_empty() || body == Rules::NOTHING {
            (body, unwritten) = contextual;
        }
    }
    let cause = match longest_match {
        true => {
            "a lookaround fails, or another terminal takes the text, for want of a separator or a priority"
        }
        false => "a lookaround fails",
    };
    if body == Rules::NOTHING {
        let message = format!("no text matches the grammar: wherever it could end, {cause}");
        return Err(rules.locate(GrammarError::invalid(message), rules.place(root)));
    }
    for at in unwritten {
        rules.warn(at, &format!("this terminal can never be written: at or near it, {cause}"));
    }
    let restricted = rules.declare_like(root);
    rules.redefine(restricted, body);
    Ok((rules, restricted))
}

impl<'l> Lexer<'l> {
    /// Only the atoms that `root` reaches are tried, as in Lark.
    fn new(
        rules: &Rules<'_>,
        root: RuleIndex,
        atoms: &FxHashMap<NodeId, Atom>,
        languages: &FxHashMap<NodeId, Regex>,
        limits: &'l Limits,
    ) -> Result<Self> {
        let meter = &mut Meter::normalization(limits);
        let (mut lexemes, mut regexes) = (Vec::<Lexeme>::new(), Vec::new());
        let mut numbers = FxHashMap::default();
        let mut leaf = |node| {
            let atom = atoms.get(&node)?.clone();
            let Some(regex) = atom.in_context.as_ref().or(languages.get(&node)).cloned() else {
                return Some(Part::Whole(node));
            };
            let number = *numbers.entry((regex.clone(), atom.ends_itself)).or_insert(lexemes.len());
            if let Some(Lexeme { atom: same, .. }) = lexemes.get_mut(number) {
                (same.at, same.rank) = (same.at.min(atom.at), atom.rank.max(same.rank.clone()));
                same.is_ignored |= atom.is_ignored;
            } else {
                lexemes.push(Lexeme { node, dfa: Dfa::default(), atom });
                regexes.push(regex);
            }
            Some(Part::Lexeme(number))
        };
        let outline = Outline::read(rules, root, &mut leaf, meter)?;
        let letters = Letters::of(regexes.iter(), meter)?;
        let has_borders = lexemes.iter().any(Lexeme::is_in_context);
        let border = has_borders.then(|| letters.holding(BORDER));
        for (lexeme, regex) in lexemes.iter_mut().zip(&regexes) {
            lexeme.dfa = Dfa::of(regex, &letters, limits, meter)
                .map_err(|error| rules.locate(error, lexeme.atom.at))?;
            // The machine never reads a border as text, and a lexeme should still equal what it reads.
            let unread = border.filter(|_| !lexeme.is_in_context());
            for state in &mut lexeme.dfa.0 {
                state.edges.retain(|edge| Some(edge.0) != unread);
            }
            lexeme.atom.rank.longest_text = lexeme.dfa.longest_text().unwrap_or(u32::MAX);
        }
        Ok(Self { outline, lexemes, letters, limits })
    }

    fn rivals(&self, compete: impl Fn(usize, usize) -> bool) -> Rivals {
        let all = 0..self.lexemes.len();
        let takes_part = |lexeme: usize| !self.lexemes[lexeme].atom.ends_itself;
        let rivals = |own| {
            let others = all.clone().filter(|&other| takes_part(own) && takes_part(other));
            others.filter(|&other| compete(own, other)).collect()
        };
        all.clone().map(rivals).collect()
    }

    /// Terminals compete only if they can stand at one place. Keywords still compete with names,
    /// and those in a list such as `"int" | "text"` now count as keywords too.
    fn make_contextual(&mut self) -> Result<Rivals> {
        for Atom { rank, has_pattern, .. } in self.lexemes.iter_mut().map(|it| &mut it.atom) {
            rank.is_string |= !*has_pattern && rank.longest_text < u32::MAX;
        }
        let is_ignored: Vec<_> = self.lexemes.iter().map(|lexeme| lexeme.atom.is_ignored).collect();
        let places = self.outline.places(&is_ignored, &mut Meter::normalization(self.limits))?;
        let takes = |lexeme: &Lexeme, characters: &mut dyn Iterator<Item = char>| {
            let mut letters = characters.map(|c| self.letters.holding(c));
            letters.any(|letter| lexeme.dfa.0.iter().any(|state| state.next(letter).is_some()))
        };
        let is_word = |lexeme| {
            takes(lexeme, &mut ('a'..='z').chain('A'..='Z')) && !takes(lexeme, &mut " ".chars())
        };
        let is_word: Vec<_> = self.lexemes.iter().map(is_word).collect();
        let is_string = |lexeme: usize| self.lexemes[lexeme].atom.rank.is_string;
        Ok(self.rivals(|own, other| {
            is_ignored[other]
                || (is_word[own] && is_word[other] && is_string(own) != is_string(other))
                || places.iter().any(|place| place.contains(own) && place.contains(other))
        }))
    }

    /// The grammar's texts, and the offsets of the terminals that none of them holds.
    fn write(&self, rules: &mut Rules<'_>, rivals: &Rivals) -> Result<(NodeId, Vec<usize>)> {
        let (Self { outline, lexemes, letters, .. }, meter) =
            (self, &mut Meter::normalization(self.limits));
        let machine = machine::build(lexemes, rivals, letters, meter)?;
        let borders = Borders::new(&machine, letters.count(), lexemes.len(), meter)?;
        let mut product = Product::new(rules, outline, lexemes, letters, borders, meter)?;
        let body = product.write()?;
        let mut unwritten: Vec<_> =
            product.written.zeroes().map(|it| lexemes[it].atom.at).collect();
        unwritten.sort_unstable();
        Ok((body, unwritten))
    }
}
