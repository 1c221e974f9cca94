//! The strings that pass some regular tests, and the automata that answer questions about them.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Form, SetId, Sets, Strings, Text, Types, outside, overlap};
use crate::WarningCode;
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::value::Value;
use crate::json_value::Format;
use crate::regular::{Alphabet, Automaton, Regex, Shape, Spelling, Terminal, Window};
use crate::work::deeper;
use crate::{ErrorKind, GrammarError, Result};

/// The steps charged for setting up an automaton.
const AUTOMATON_WORK: usize = 200;

static ANY_TEXT: LazyLock<Regex> = LazyLock::new(Regex::any_text);

/// A regular language, or as much of one as is known.
pub(super) struct Language<'a> {
    known: Known<'a>,
    /// For what is known to be in it, and for what may be.
    automata: [Option<Box<Automaton>>; 2],
}

enum Known<'a> {
    Exact(Regex),
    Listed(FxHashSet<Text<'a>>, Regex),
    /// A format that lies between its `language` and its `superset`. Texts in the gap are never
    /// written, whether the format is wanted or not.
    Between(Format, &'a Value<'a>),
    Nothing(Fault<'a>),
}

/// That a string is, or is not, in one of the [`Language`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Test {
    language: usize,
    expected: bool,
}

impl Test {
    fn opposite(self) -> Self {
        Self { expected: !self.expected, ..self }
    }
}

/// Which strings count as those of a format that is only known [between](Known::Between) two languages.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reading {
    MayBeValid,
    Written,
}

/// The strings of some lengths that pass every test.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::json_schema) struct Piece {
    tests: SmallVec<[Test; 2]>,
    length: Window,
}

impl Piece {
    pub fn any() -> Self {
        Self::of_length(Window::ANY)
    }

    pub fn of_length(length: Window) -> Self {
        Self { tests: SmallVec::new(), length }
    }

    fn passing(test: Test) -> Self {
        Self { tests: SmallVec::from_slice(&[test]), length: Window::ANY }
    }

    pub fn and(&self, other: &Self) -> Option<Self> {
        let mut tests = self.tests.clone();
        for test in other.tests.iter().filter(|test| !self.tests.contains(test)) {
            if tests.contains(&test.opposite()) {
                return None;
            }
            tests.push(*test);
        }
        Some(Self { tests, length: overlap(self.length, other.length)? })
    }

    /// Whether it has several conditions, which may contradict each other.
    pub fn is_compound(&self) -> bool {
        self.tests.len() + usize::from(self.length != Window::ANY) > 1
    }

    /// Pieces whose union is every other string: one for each condition to fail.
    pub(super) fn failures(&self) -> impl Iterator<Item = Self> {
        let failed = self.tests.iter().map(|test| Self::passing(test.opposite()));
        outside(self.length).map(Self::of_length).chain(failed)
    }

    pub(super) fn test_count(&self) -> usize {
        self.tests.len()
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        self.length.intersect(other.length) == other.length
            && self.tests.iter().all(|test| other.tests.contains(test))
    }
}

impl<'a> Sets<'a> {
    fn language(&mut self, known: Known<'a>) -> Test {
        self.languages.push(Language { known, automata: [None, None] });
        Test { language: self.languages.len() - 1, expected: true }
    }

    fn one_of(&mut self, texts: &[Text<'a>]) -> Test {
        let regex = Regex::choice(texts.iter().map(|text| Regex::literal(text)));
        self.language(Known::Listed(texts.iter().cloned().collect(), regex))
    }

    /// Takes `texts` out of `piece`.
    pub(super) fn exclude(&mut self, piece: &mut Piece, texts: &[Text<'a>]) {
        piece.tests.push(self.one_of(texts).opposite());
    }

    /// The strings in which `pattern`, written at `source`, finds a match.
    pub fn pattern(&mut self, pattern: &'a str, source: &'a Value<'a>) -> Outcome<'a, SetId> {
        if let Some(&set) = self.patterns.get(pattern) {
            return Ok(set);
        }
        self.meter.spend(pattern.len())?;
        let parsed = match crate::regex::without_delimiters(pattern) {
            None => crate::regex::parse_search(pattern, &self.options.limits),
            Some(meant) if self.options.lenient => {
                let warning = "the slashes around the pattern are read as its delimiters";
                self.notes.warn(WarningCode::Mended, source, warning);
                crate::regex::parse_search(&meant, &self.options.limits)
            }
            // A validator takes the slashes literally, and would reject every output.
            Some(_) => Err(GrammarError::unsupported(
                "the slashes around this pattern are part of it, so no string can match; remove them and the flags",
            )),
        };
        let piece = match parsed {
            Ok(regex) if regex.is_any_text() => Piece::any(),
            Ok(regex) if regex.is_nothing() => {
                self.notes.warn(
                    WarningCode::Unwritable,
                    source,
                    "no string matches this pattern; check its anchors",
                );
                self.matching(regex)
            }
            Ok(regex) => self.matching(regex),
            Err(error) => {
                let fault = Fault { error, at: Some(source) };
                if fault.error.kind() != ErrorKind::Unsupported {
                    return Err(fault);
                }
                Piece::passing(self.language(Known::Nothing(fault)))
            }
        };
        let strings = Strings { listed: Vec::new(), pieces: vec![piece] };
        let set = self.given(Form { strings, ..Form::of(Types::NONE) }, None);
        self.patterns.insert(pattern, set);
        Ok(set)
    }

    /// The spans of `source` or, without one, of the options' sources.
    pub fn quotes(&mut self, source: Option<&'a str>) -> Outcome<'a, Piece> {
        if let Some(piece) = self.quotes.get(&source) {
            return Ok(piece.clone());
        }
        let shared = self.options.quote_sources.iter().flatten().map(String::as_str);
        let texts = source.map_or_else(|| shared.collect(), |text| vec![text]);
        self.meter.spend(texts.iter().map(|text| text.len() / 4).sum())?;
        let piece = self.matching(match source.filter(|_| !self.options.whole_words) {
            Some(text) => Regex::substrings(&Vec::from_iter(text.split_inclusive(|_| true))),
            None => Regex::quotes(&texts),
        });
        self.quotes.insert(source, piece.clone());
        Ok(piece)
    }

    /// The strings of `language`.
    fn matching(&mut self, language: Regex) -> Piece {
        Piece::passing(self.language(Known::Exact(language)))
    }

    /// The strings of the format that `source` names.
    pub fn format(&mut self, format: Format, source: &'a Value<'a>) -> Piece {
        let earlier = self.languages.iter().take(64).position(|known| match &known.known {
            Known::Exact(it) | Known::Between(Format { language: it, .. }, _) => {
                it.address() == format.language.address()
            }
            _ => false,
        });
        let length = if format.exact { format.length } else { Window::ANY };
        let test = match earlier {
            Some(language) => Test { language, expected: true },
            None if format.exact => self.language(Known::Exact(format.language)),
            None => self.language(Known::Between(format, source)),
        };
        Piece { length, ..Piece::passing(test) }
    }

    /// Whether `text` is in the piece; or, if that cannot be told, the reason.
    pub(super) fn piece_has(
        &mut self,
        piece: &Piece,
        text: &str,
    ) -> Outcome<'a, Result<bool, Fault<'a>>> {
        if piece.length != Window::ANY && !piece.length.contains(text.chars().count() as u32) {
            return Ok(Ok(false));
        }
        let mut verdict = Ok(true);
        for test in &piece.tests {
            self.meter.spend(1 + text.len() / 4)?;
            let Language { known, automata } = &mut self.languages[test.language];
            let mut run = |which: usize, regex: &Regex, length| {
                let terminal = || Terminal::new(regex.clone(), Spelling::Utf8, length);
                match &mut automata[which] {
                    Some(automaton) => automaton,
                    none => none.insert(Box::new(Automaton::new(
                        &terminal(),
                        Alphabet::ALL,
                        &self.options.limits,
                    )?)),
                }
                .matches(text.as_bytes())
            };
            let found = match known {
                Known::Exact(regex) => run(0, regex, Window::ANY)?,
                Known::Listed(texts, _) => texts.contains(text),
                Known::Between(format, _) if run(0, &format.language, format.length)? => true,
                Known::Between(format, _) if !run(1, &format.superset, Window::ANY)? => false,
                Known::Between(_, source) => {
                    let message = format!(
                        "whether \"{}\" has this format cannot be told",
                        GrammarError::excerpt(text)
                    );
                    verdict = Err(Fault::unsupported(source, message));
                    continue;
                }
                Known::Nothing(fault) => {
                    verdict = Err(fault.clone());
                    continue;
                }
            };
            if found != test.expected {
                return Ok(Ok(false));
            }
        }
        Ok(verdict)
    }

    /// The piece's strings as a language and lengths. Refuses a test that cannot be enforced.
    pub fn enforced(&mut self, piece: &Piece) -> Outcome<'a, (Regex, Window)> {
        let (mut parts, mut length) = (Vec::new(), piece.length);
        for &test in &piece.tests {
            match &self.languages[test.language].known {
                Known::Between(format, _) if test.expected => {
                    parts.push(format.language.clone());
                    length = length.intersect(format.length);
                }
                Known::Between(format, _) => parts.push(format.superset.clone().complement()),
                Known::Nothing(fault) => self.refuse(fault.clone())?,
                _ => parts.extend(self.envelope(test)),
            }
        }
        Ok((if parts.is_empty() { ANY_TEXT.clone() } else { Regex::intersection(parts) }, length))
    }

    /// A language with every string that passes the test.
    fn envelope(&self, test: Test) -> Option<Regex> {
        match (&self.languages[test.language].known, test.expected) {
            (Known::Exact(regex) | Known::Listed(_, regex), true) => Some(regex.clone()),
            (Known::Exact(regex) | Known::Listed(_, regex), false) => {
                Some(regex.clone().complement())
            }
            (Known::Between(format, _), true) => Some(format.superset.clone()),
            _ => None,
        }
    }

    /// True only if the piece is empty. A lone pattern is taken to match something.
    pub fn is_void(&mut self, piece: &Piece) -> Outcome<'a, bool> {
        self.is_void_as(piece, Reading::MayBeValid)
    }

    /// As `is_void`, but for the strings that would be written, of which a format has fewer.
    pub fn writes_nothing(&mut self, piece: &Piece) -> Outcome<'a, bool> {
        self.is_void_as(piece, Reading::Written)
    }

    fn is_void_as(&mut self, piece: &Piece, reading: Reading) -> Outcome<'a, bool> {
        if !piece.is_compound() {
            return Ok(false);
        }
        let key = (piece.clone(), reading);
        if let Some(&known) = self.empty_pieces.get(&key) {
            return Ok(known);
        }
        let parts =
            piece.tests.iter().filter_map(|&test| match &self.languages[test.language].known {
                Known::Between(format, _) if test.expected && reading == Reading::Written => {
                    Some(format.language.clone())
                }
                _ => self.envelope(test),
            });
        let terminal = Terminal::new(Regex::intersection(parts), Spelling::Utf8, piece.length);
        let empty = self.matches_nothing(&terminal)?;
        self.empty_pieces.insert(key, empty);
        Ok(empty)
    }

    pub fn matches_nothing(&mut self, terminal: &Terminal) -> Result<bool> {
        let is_small = terminal.language.size() <= 10 * AUTOMATON_WORK;
        let extremes = is_small.then(|| extreme_lengths(&terminal.language)).flatten();
        if extremes.is_some_and(|(shortest, longest)| {
            terminal.length.contains(shortest) || terminal.length.contains(longest)
        }) {
            return Ok(false);
        }
        self.explore(terminal, Automaton::is_empty)
    }

    /// Asks a question that builds the terminal's states, and pays for them.
    pub fn explore<T>(
        &mut self,
        terminal: &Terminal,
        question: impl FnOnce(&Automaton) -> Result<T>,
    ) -> Result<T> {
        let automaton = self.automaton(terminal)?;
        let answer = question(&automaton)?;
        // An automaton does not count its steps, so its size stands for them.
        self.meter.spend(automaton.heap_bytes() / 16)?;
        Ok(answer)
    }

    pub fn automaton(&mut self, terminal: &Terminal) -> Result<Automaton> {
        self.meter.spend(AUTOMATON_WORK + terminal.language.size().min(100 * AUTOMATON_WORK))?;
        Automaton::new(terminal, Alphabet::ALL, &self.options.limits)
    }

    pub(super) fn just(&mut self, text: &Text<'a>) -> Piece {
        Piece::passing(self.one_of(std::slice::from_ref(text)))
    }
}

/// The lengths of a short and a long text (`u32::MAX`: as long as wanted), where the expression
/// shows them.
fn extreme_lengths(regex: &Regex) -> Option<(u32, u32)> {
    let mut parts = regex.shape().operands().map(|part| deeper(|| extreme_lengths(part)));
    match regex.shape() {
        Shape::Literal(text) => Some(text.chars().count() as u32).map(|length| (length, length)),
        Shape::Class(class) => (!class.ranges().is_empty()).then_some((1, 1)),
        Shape::Sequence(_) => parts.try_fold((0u32, 0u32), |sum, part| {
            part.map(|part| (sum.0.saturating_add(part.0), sum.1.saturating_add(part.1)))
        }),
        Shape::Choice(_) => parts.flatten().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))),
        Shape::Repeat { min, max, .. } => parts.next()?.map(|(shortest, longest)| {
            (shortest.saturating_mul(*min), longest.saturating_mul(max.unwrap_or(u32::MAX)))
        }),
        _ => None,
    }
}
