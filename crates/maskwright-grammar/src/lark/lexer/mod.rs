//! Restricts which terminals may stand next to each other: by their lookarounds, and as a lexer would
//! (`competition`).
//!
//! Nothing of this is left for the engine to do. The lexer is a finite automaton (`machine`), and
//! between two lexemes it is in one of few states (`borders`). The rules (`outline`) are written
//! again with those states built in (`product`). The result is an ordinary grammar, so its masks are
//! exact, and a way that the lexer bars is never entered.

mod borders;
mod competition;
mod machine;
mod outline;
mod product;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::fuse::{NodeId, RuleIndex, Rules};
use crate::regex::BORDER;
use crate::regular::explicit::{Explicit, Letters};
use crate::regular::{Regex, Shape};
use crate::work::{Meter, deeper};
use crate::{ErrorKind, GrammarError, Limits, Result};
use borders::Borders;
use competition::{Competition, Scope, Winner};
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
    dfa: Explicit,
    /// Its language, if `dfa` leaves out the counts of that.
    counted: Option<Regex>,
    /// What holds for any of them.
    atom: Atom,
}

impl Lexeme {
    fn is_in_context(&self) -> bool {
        self.atom.in_context.is_some()
    }
}

/// The grammar under one [`Competition`].
struct Lexed {
    /// Its texts, unless they are all those of the rules.
    body: Option<NodeId>,
    /// The offsets of the terminals that none of them holds.
    unwritten: Vec<usize>,
}

/// How many terminals the `best` grammar so far can never write.
fn lost(best: &Option<Lexed>) -> usize {
    best.as_ref().map_or(usize::MAX, |best| best.unwritten.len())
}

fn keep_better(best: &mut Option<Lexed>, lexed: Lexed) {
    if lexed.body != Some(Rules::NOTHING) && lexed.unwritten.len() < lost(best) {
        *best = Some(lexed);
    }
}

/// The greatest count in a terminal that a lexer keeps if it cannot keep all.
const MOST_COUNTED: u32 = 8;
/// Of each kind. Finding the line of one takes a pass over the source.
const MOST_WARNINGS: usize = 20;
/// A lexer with a counting terminal of this many states takes about a tenth of a second to build.
const MOST_COUNTING_STATES: usize = 20_000;

struct Lexer<'l> {
    outline: Outline,
    lexemes: Vec<Lexeme>,
    letters: Letters,
    /// The offset of the rule `start`.
    start: usize,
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
    let lex = |rules: &mut Rules<'_>, most_counted| {
        let lexer = Lexer::new(rules, root, atoms, &languages, most_counted, limits)?;
        let lexed = lexer.choose(rules, longest_match)?;
        for lexeme in lexer
            .lexemes
            .iter()
            .filter(|it| it.counted.is_some() && lexed.body.is_some())
            .take(MOST_WARNINGS)
        {
            let message = "this terminal counts too far for the lexer, so it only ends where it would \
                           without its count";
            rules.warn(lexeme.atom.at, message);
        }
        Ok::<_, GrammarError>(lexed)
    };
    let is_limit = |error: &GrammarError| error.kind() == ErrorKind::Limit;
    let lexed = match lex(&mut rules, None) {
        Err(error) if is_limit(&error) && languages.values().any(has_counts) => {
            lex(&mut rules, Some(MOST_COUNTED))
        }
        lexed => lexed,
    };
    let Lexed { body, unwritten } = lexed.map_err(|error| {
        let advice = format!("{}, or add the line `%longest_match false`", error.message());
        if longest_match && is_limit(&error) { error.reworded(advice) } else { error }
    })?;
    if body == Some(Rules::NOTHING) {
        let message = "no text matches the grammar: wherever it could end, a lookaround fails";
        return Err(rules.locate(GrammarError::invalid(message), rules.place(root)));
    }
    let cause = match longest_match {
        true => {
            "a lookaround fails, or another terminal takes the text, for want of a separator or a priority"
        }
        false => "a lookaround fails",
    };
    for at in unwritten.into_iter().take(MOST_WARNINGS) {
        rules.warn(at, &format!("this terminal can never be written: at or near it, {cause}"));
    }
    let Some(body) = body else { return Ok((rules, root)) };
    let restricted = rules.declare_like(root);
    rules.redefine(restricted, body);
    Ok((rules, restricted))
}

/// Whether `regex` holds a `%regex` of substrings, which would compete with nearly everything.
fn has_spans(regex: &Regex) -> bool {
    let (mut pending, mut met) = (vec![regex], FxHashSet::default());
    while let Some(regex) = pending.pop() {
        if let Shape::Spans(_) = regex.shape() {
            return true;
        }
        pending.extend(regex.shape().operands().filter(|part| met.insert(part.address())));
    }
    false
}

fn has_counts(regex: &Regex) -> bool {
    uncounted(regex, MOST_COUNTED, &mut FxHashMap::default()) != *regex
}

/// `regex` with no bound for the counts above `most`, and so with more texts.
fn uncounted(regex: &Regex, most: u32, known: &mut FxHashMap<usize, Regex>) -> Regex {
    if let Some(uncounted) = known.get(&regex.address()) {
        return uncounted.clone();
    }
    let mut of = |part: &Regex| deeper(|| uncounted(part, most, known));
    let uncounted = match regex.shape() {
        Shape::Sequence(parts) => Regex::sequence(parts.iter().map(of)),
        Shape::Choice(options) => Regex::choice(options.iter().map(of)),
        Shape::Intersection(parts) => Regex::intersection(parts.iter().map(of)),
        Shape::Repeat { body, min, max } => {
            of(body).repeat(most.min(*min), max.filter(|&max| max <= most))
        }
        _ => regex.clone(),
    };
    known.entry(regex.address()).or_insert(uncounted).clone()
}

impl<'l> Lexer<'l> {
    /// Only the atoms that `root` reaches are tried, as in Lark.
    fn new(
        rules: &Rules<'_>,
        root: RuleIndex,
        atoms: &FxHashMap<NodeId, Atom>,
        languages: &FxHashMap<NodeId, Regex>,
        most_counted: Option<u32>,
        limits: &'l Limits,
    ) -> Result<Self> {
        // The automata of all lexemes share this one allowance.
        let (meter, _automata) = (&mut Meter::normalization(limits), Meter::mask(limits));
        let (mut lexemes, mut regexes) = (Vec::<Lexeme>::new(), Vec::new());
        let mut numbers = FxHashMap::default();
        let mut leaf = |node| {
            let atom = atoms.get(&node)?.clone();
            let regex = atom.in_context.as_ref().or(languages.get(&node));
            let Some(regex) = regex.filter(|regex| !has_spans(regex)).cloned() else {
                return Some(Part::Whole(node));
            };
            let number = *numbers.entry((regex.clone(), atom.ends_itself)).or_insert(lexemes.len());
            if let Some(Lexeme { atom: same, .. }) = lexemes.get_mut(number) {
                (same.at, same.rank) = (same.at.min(atom.at), atom.rank.max(same.rank.clone()));
                same.is_ignored |= atom.is_ignored;
            } else {
                let loose = match most_counted.filter(|_| atom.in_context.is_none()) {
                    Some(most) => uncounted(&regex, most, &mut FxHashMap::default()),
                    None => regex.clone(),
                };
                let counted = (loose != regex).then_some(regex);
                lexemes.push(Lexeme { node, dfa: Explicit::default(), counted, atom });
                regexes.push(loose);
            }
            Some(Part::Lexeme(number))
        };
        let outline = Outline::read(rules, root, &mut leaf, meter)?;
        let letters = Letters::of(regexes.iter(), meter)?;
        let has_borders = lexemes.iter().any(Lexeme::is_in_context);
        let border = has_borders.then(|| letters.holding(BORDER));
        for (lexeme, regex) in lexemes.iter_mut().zip(&regexes) {
            // Where counts can still be left out, a large automaton is given up early.
            let mut limits = limits.clone();
            if has_counts(regex) && !lexeme.is_in_context() {
                limits.automaton_states = limits.automaton_states.min(MOST_COUNTING_STATES);
            }
            lexeme.dfa = Explicit::of(regex, &letters, &limits, meter)
                .map_err(|error| rules.locate(error, lexeme.atom.at))?;
            // The machine never reads a border as text, and a lexeme should still equal what it reads.
            let unread = border.filter(|_| !lexeme.is_in_context());
            for state in &mut lexeme.dfa.0 {
                state.edges.retain(|edge| Some(edge.0) != unread);
            }
            lexeme.atom.rank.longest_text = lexeme.dfa.longest_text().unwrap_or(u32::MAX);
        }
        Ok(Self { outline, lexemes, letters, start: rules.place(root), limits })
    }

    /// The grammar under the first setting that loses the fewest terminals.
    fn choose(&self, rules: &mut Rules<'_>, longest_match: bool) -> Result<Lexed> {
        let relations = self.relations()?;
        let alone = || self.machine(&self.competition(&relations, Scope::Alone, Winner::Longest));
        if !longest_match {
            return self.write(rules, &alone()?);
        }
        let scopes = [Scope::Everywhere, Scope::ReservingKeywords, Scope::SamePlace];
        let scopes = &scopes[usize::from(self.needs_context(&relations))..];
        let (mut tried, mut best, mut lost_by_lark) = (Vec::new(), None::<Lexed>, Vec::new());
        for winner in [Winner::FirstTried, Winner::Longest] {
            // A machine that never ends some lexeme is put off, since a later one may lose none.
            let mut put_off = Vec::new();
            for &scope in scopes {
                let competition = self.competition(&relations, scope, winner);
                if lost(&best) > 0 && !tried.contains(&competition) {
                    let machine = self.machine(&competition)?;
                    tried.push(competition);
                    match self.ends_every_lexeme(&machine) {
                        true => keep_better(&mut best, self.write(rules, &machine)?),
                        false => put_off.push(machine),
                    }
                }
            }
            for machine in put_off {
                if lost(&best) > 0 {
                    keep_better(&mut best, self.write(rules, &machine)?);
                }
            }
            if winner == Winner::FirstTried {
                lost_by_lark.extend(best.iter().flat_map(|best| &best.unwritten));
            }
        }
        let Some(best) = best else {
            let message = "no lexer splits any text as the rules do, so a terminal may end wherever \
                           its pattern allows; add separators, or the line `%longest_match false`";
            rules.warn(self.start, message);
            return self.write(rules, &alone()?);
        };
        let still_lost = FxHashSet::from_iter(&best.unwritten);
        for at in lost_by_lark.into_iter().filter(|at| !still_lost.contains(at)).take(MOST_WARNINGS)
        {
            let message = "Lark's own lexer may never get to this terminal, since it first tries a pattern \
                           that matches less of the text; give the longer one a priority";
            rules.warn(at, message);
        }
        Ok(best)
    }

    fn machine(&self, competition: &Competition) -> Result<Explicit> {
        let meter = &mut Meter::normalization(self.limits);
        machine::build(&self.lexemes, competition, &self.letters, meter)
    }

    fn ends_every_lexeme(&self, machine: &Explicit) -> bool {
        let symbols = machine.0.iter().flat_map(|state| &state.edges).map(|edge| edge.0);
        let ends = FxHashSet::from_iter(symbols.filter(|&symbol| symbol >= self.letters.count()));
        ends.len() == self.lexemes.len()
    }

    fn write(&self, rules: &mut Rules<'_>, machine: &Explicit) -> Result<Lexed> {
        let (Self { outline, lexemes, letters, .. }, meter) =
            (self, &mut Meter::normalization(self.limits));
        let borders = Borders::new(machine, letters.count(), lexemes.len(), meter)?;
        let mut product = Product::new(rules, outline, lexemes, letters, borders, meter)?;
        let body = product.write()?;
        let mut unwritten: Vec<_> =
            product.written.zeroes().map(|it| lexemes[it].atom.at).collect();
        unwritten.sort_unstable();
        Ok(Lexed { body, unwritten })
    }
}
