//! Random walks on which the engine must agree with the oracle. A disagreement is a panic.

mod batches;
mod budgets;
mod engine;
mod history;
mod unique_items;

use maskwright::{
    CompiledGrammar, Error, ErrorKind, Grammar, GrammarError, Limits, Matcher, TokenId,
};
use maskwright_grammar::Cause;

pub use budgets::tight_budgets;
pub use engine::{Engine, mask, masker};
pub use unique_items::unique_objects;

use crate::generate::{self, CHARACTERS};
use crate::{Dice, Kind, Oracle, Parse, Tokens, coverage};

/// A walk ends early once the oracle has worked this hard, as it does under heavy ambiguity.
const MOST_ITEMS: usize = 500_000;

/// A grammar that the engine and the oracle have both read.
pub struct Case<'a> {
    /// The grammar and the vocabulary, for a failure's report.
    description: String,
    tokens: &'a Tokens,
    oracle: Oracle<'a>,
    start: Parse,
    compiled: CompiledGrammar,
}

/// One matcher, with the tokens that it has accepted and the oracle's parse after each.
struct Walker {
    matcher: Matcher,
    history: Vec<(u32, Parse)>,
}

impl Walker {
    fn fork(&self) -> Self {
        Self { matcher: self.matcher.fork(), history: self.history.clone() }
    }

    fn roll_back(&mut self, count: usize) {
        self.matcher.rollback(count).expect("that many tokens were accepted");
        self.history.truncate(self.history.len() - count);
    }
}

impl<'a> Case<'a> {
    /// `compiled` is `grammar`, and the oracle reads `meaning`, which has the same language.
    /// `None` if both find it empty, if it is too large, or if it names a stop token midway.
    pub fn new(
        compiled: Result<CompiledGrammar, GrammarError>,
        tokens: &'a Tokens,
        grammar: &Grammar,
        meaning: &Grammar,
    ) -> Option<Self> {
        coverage::add("grammars", 1);
        let oracle = Oracle::new(meaning, tokens)?;
        let mut description = format!("{grammar}\n{tokens:?}");
        if !std::ptr::eq(grammar, meaning) {
            description += &format!("\nwritten as\n{meaning}");
        }
        match (oracle.start(), compiled) {
            (Some(start), Ok(compiled)) => {
                coverage::add("grammars compared", 1);
                Some(Self { description, tokens, oracle, start, compiled })
            }
            (_, Err(error)) if error.kind() == ErrorKind::Limit => None,
            (_, Err(error)) if error.cause() == Some(Cause::StopTokenMidway) => None,
            (None, Err(_)) => None,
            (None, Ok(_)) => panic!("an empty language compiles\n{description}"),
            (Some(_), Err(error)) => panic!("{error}, though it has a text\n{description}"),
        }
    }

    /// Takes `steps` random steps of accepting, rolling back and forking, and compares every mask.
    pub fn walk(&self, dice: &mut Dice, steps: usize) {
        let mut walkers = vec![self.walker()];
        for _ in (0..steps).take_while(|_| self.oracle.items_made() < MOST_ITEMS) {
            let index = dice.below(walkers.len());
            let walker = &mut walkers[index];
            let expected = self.oracle.mask(self.parse(walker));
            // Skipping a mask now and then tests that accepting does not depend on it.
            if !dice.one_in(8) {
                let found = self.mask(walker);
                self.check_mask(walker, &found, &expected);
            }
            self.check(walker, !expected.is_empty(), "the oracle met a dead end");
            self.check_flags(walker, &expected);
            self.try_stranger(dice, walker, &expected);
            let finished = self.parse(walker).is_finished();
            match dice.below(12) {
                action if finished || action >= 10 => {
                    let count = dice.below(walker.history.len() + 1).max(usize::from(finished));
                    walker.roll_back(count);
                }
                9 => {
                    let fork = walker.fork();
                    walkers.push(fork);
                }
                _ => self.accept(walker, self.choose(dice, &expected)),
            }
        }
    }

    fn walker(&self) -> Walker {
        Walker { matcher: self.compiled.matcher(), history: Vec::new() }
    }

    fn parse<'w>(&'w self, walker: &'w Walker) -> &'w Parse {
        walker.history.last().map_or(&self.start, |last| &last.1)
    }

    fn mask(&self, walker: &mut Walker) -> Vec<u32> {
        mask(&mut walker.matcher).unwrap_or_else(|error| self.fail(walker, &error.to_string()))
    }

    /// Prefers tokens that grammars mention, and to go on rather than stop.
    fn choose(&self, dice: &mut Dice, allowed: &[u32]) -> u32 {
        let is_likely = |id: &u32| match &self.tokens.entries[*id as usize] {
            (Kind::Ordinary, bytes) => CHARACTERS.as_bytes().contains(&bytes[0]),
            (kind, _) => *kind == Kind::Special,
        };
        let likely: Vec<_> = allowed.iter().copied().filter(is_likely).collect();
        let any = likely.is_empty() || dice.one_in(5);
        dice.pick(if any { allowed } else { &likely })
    }

    fn accept(&self, walker: &mut Walker, id: u32) {
        let outcome = walker.matcher.accept_token(TokenId(id));
        self.record(walker, id, outcome);
    }

    /// Lets the oracle follow the matcher, which was given the valid token `id`.
    fn record(&self, walker: &mut Walker, id: u32, outcome: Result<bool, Error>) {
        self.check(
            walker,
            outcome == Ok(true),
            &format!("{} is not accepted", self.tokens.describe(id)),
        );
        let parse = self.oracle.accept(self.parse(walker), id);
        let parse = parse.unwrap_or_else(|| {
            self.fail(walker, &format!("{} is accepted", self.tokens.describe(id)))
        });
        walker.history.push((id, parse));
    }

    /// Offers any token, and checks the verdict without taking the step.
    fn try_stranger(&self, dice: &mut Dice, walker: &mut Walker, allowed: &[u32]) {
        let id = dice.below(self.tokens.size()) as u32;
        let verdict = match allowed.contains(&id) {
            true => walker.matcher.validate_tokens(&[TokenId(id)]).is_ok_and(|count| count == 1),
            false => walker.matcher.accept_token(TokenId(id)).is_ok_and(|accepted| !accepted),
        };
        self.check(
            walker,
            verdict,
            &format!("the verdict on {} differs from the mask", self.tokens.describe(id)),
        );
    }

    fn check_flags(&self, walker: &mut Walker, allowed: &[u32]) {
        let parse = self.parse(walker).clone();
        self.check(
            walker,
            walker.matcher.is_finished() == parse.is_finished(),
            "is_finished is wrong",
        );
        let may_stop = self.tokens.ids(Kind::Stop).any(|id| allowed.contains(&id));
        let is_right = walker.matcher.is_complete() == Ok(may_stop);
        self.check(walker, is_right, &format!("is_complete should be {may_stop}"));
        let forced = walker
            .matcher
            .forced_bytes()
            .unwrap_or_else(|error| self.fail(walker, &error.to_string()));
        forced.iter().fold(parse, |before, &byte| {
            let options = (0..=u8::MAX)
                .filter(|&other| self.oracle.accept_bytes(&before, &[other]).is_some());
            let only = !before.is_complete() && options.eq([byte]);
            self.check(walker, only, &format!("'{}' is not forced", forced.escape_ascii()));
            self.oracle.accept_bytes(&before, &[byte]).expect("it is the one option")
        });
    }

    fn check_mask(&self, walker: &Walker, found: &[u32], expected: &[u32]) {
        self.check_subset(walker, found, expected, "the mask wrongly allows");
        self.check_subset(walker, expected, found, "the mask wrongly forbids");
        coverage::add("masks compared", 1);
    }

    fn check_subset(&self, walker: &Walker, part: &[u32], whole: &[u32], complaint: &str) {
        let extra: Vec<_> = part.iter().filter(|id| whole.binary_search(id).is_err()).collect();
        let shown: Vec<_> = extra.iter().take(8).map(|&&id| self.tokens.describe(id)).collect();
        self.check(
            walker,
            extra.is_empty(),
            &format!("{complaint} {} ids: {}", extra.len(), shown.join(" ")),
        );
    }

    fn check(&self, walker: &Walker, holds: bool, complaint: &str) {
        if !holds {
            self.fail(walker, complaint)
        }
    }

    fn fail(&self, walker: &Walker, complaint: &str) -> ! {
        let output: Vec<_> =
            walker.history.iter().map(|step| self.tokens.describe(step.0)).collect();
        panic!("{complaint}\nafter [{}]\n{}", output.join(" "), self.description)
    }
}

/// A random grammar of any kind, on a vocabulary with about `token_count` longer tokens.
pub fn any_grammar(dice: &mut Dice, token_count: usize, check: impl FnOnce(&Case<'_>, &mut Dice)) {
    let tokens = generate::tokens(dice, token_count);
    let (masker, grammar) = (masker(dice, &tokens), generate::grammar(dice, &tokens));
    if let Some(case) = Case::new(masker.compile(&grammar), &tokens, &grammar, &grammar) {
        check(&case, dice);
    }
}

/// A random grammar that the engine gets as GBNF, and the oracle as it was made.
pub fn through_gbnf(dice: &mut Dice, token_count: usize, steps: usize) {
    let tokens = generate::tokens(dice, token_count);
    let (masker, meaning) = (masker(dice, &tokens), generate::plain_grammar(dice));
    match Grammar::gbnf(&meaning.to_string(), &Limits::default()) {
        Ok(grammar) => {
            if let Some(case) = Case::new(masker.compile(&grammar), &tokens, &grammar, &meaning) {
                case.walk(dice, steps);
            }
        }
        Err(error) => {
            let start = Oracle::new(&meaning, &tokens).and_then(|oracle| oracle.start());
            assert!(start.is_none() && error.cause() == Some(Cause::NoText), "{error}\n{meaning}");
        }
    }
}
