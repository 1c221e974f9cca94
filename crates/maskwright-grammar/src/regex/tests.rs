//! Listed cases, the shapes that the engine relies on, and random patterns against their
//! definition.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Dialect, parse, parse_search};
use crate::regular::{Alphabet, Automaton, Regex, Shape, Terminal};
use crate::{ErrorKind, Grammar, Limits, Location};

/// A seeded generator (SplitMix64).
pub(crate) struct Random(pub(crate) u64);

impl Random {
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed >> 33) as usize % bound
    }

    pub(crate) fn word(&mut self, words: &'static str) -> &'static str {
        let words: Vec<_> = words.split_whitespace().collect();
        words[self.below(words.len())]
    }
}

pub(crate) fn automaton(language: &Regex) -> Automaton {
    Automaton::new(&Terminal::text(language.clone()), Alphabet::ALL, &Limits::default()).unwrap()
}

pub(crate) fn matcher(language: &Regex) -> impl Fn(&str) -> bool + use<> {
    let automaton = automaton(language);
    move |text| automaton.matches(text.as_bytes()).unwrap()
}

fn search(pattern: &str) -> Regex {
    parse_search(pattern, &Limits::default()).unwrap()
}

fn whole(pattern: &str) -> Regex {
    parse(pattern, Dialect::Python, "", &Limits::default()).unwrap()
}

#[test]
fn listed_cases() {
    for line in include_str!("cases.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let limits = &Limits::default();
        let (language, error) = match (case["python"].as_str(), case["ecma"].as_str()) {
            (Some(pattern), _) => (
                parse(pattern, Dialect::Python, "", limits).ok(),
                Grammar::regex(pattern, limits).err(),
            ),
            (_, pattern) => {
                let result = parse_search(pattern.unwrap(), limits);
                (result.clone().ok(), result.err())
            }
        };
        let found =
            error.map(|error| format!("{:?} at {}", error.kind(), error.location().unwrap()));
        assert_eq!(found.as_deref(), case["error"].as_str(), "{line}");
        for (key, expected) in [("accept", true), ("reject", false)] {
            for text in case[key].as_array().into_iter().flatten() {
                let accepted = matcher(language.as_ref().unwrap())(text.as_str().unwrap());
                assert_eq!(accepted, expected, "{text} in {line}");
            }
        }
    }
}

#[test]
fn common_patterns_are_flat_and_canonical() {
    let letters = Regex::ranges([('a', 'z')]).repeat(1, Some(255));
    let flat = Regex::sequence([Regex::literal("x-y"), letters]);
    for pattern in
        ["^x-y[a-z]{1,255}$", r"^(?:(x)\-)y([a-m]|[n-z]){1,255}?$", "(^x-y[a-z]{1,255}$)"]
    {
        assert_eq!(search(pattern), flat, "{pattern}");
    }
    assert_eq!(whole("^x-y[a-z]{1,255}$"), flat);
    for pattern in ["", ".*", "^.*", "[a-z]*$", "a|b?", r"^[\s\S]*$", "^[^]*$", "(a*b*){3}"] {
        assert!(search(pattern).is_any_text(), "{pattern}");
    }
    assert_eq!(search("[a-z]+"), search("[a-z]"));
    assert_eq!(search(r".*\d{2,9}-x+.*"), search(r"\d{2}-x"));
}

#[test]
fn assertions_outside_loops_need_no_automaton() {
    fn has_graph(regex: &Regex) -> bool {
        matches!(regex.shape(), Shape::Graph(_)) || regex.shape().operands().any(has_graph)
    }
    for pattern in
        [r"^(?=.*\d)(?!.*--).{8,99999}$", "(^|,)a{99999}(,|$)", r"^\b\w{1,99999}(?<!_)$", "^a$|^b"]
    {
        assert!(!has_graph(&search(pattern)), "{pattern}");
    }
    assert!(search(r"^((?!ab).)*\b-x{1,99999}$").size() < 200);
}

#[test]
fn deep_and_costly_patterns_meet_their_limits() {
    let run = || {
        let nested = |depth| format!("{}a{}", "(?:b|(?!c)".repeat(depth), ")*".repeat(depth));
        let error = Grammar::regex(&nested(100_000), &Limits::default()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit);
        assert!(matches!(error.location(), Some(Location::Text { line: 1, .. })));
        let limits = Limits { nesting: 10_000, normalization_work: 300_000, ..Limits::default() };
        let looks = format!("{}a{}a", "(?=(?<=".repeat(2_000), "))".repeat(2_000));
        assert!(parse(&looks, Dialect::Python, "", &limits).is_ok());
        for pattern in [nested(5_000), r"(.(?<!a.{40}))*".into(), "(a|b(?=c)|$)".repeat(9_000)] {
            assert_eq!(Grammar::regex(&pattern, &limits).unwrap_err().kind(), ErrorKind::Limit);
        }
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(run).unwrap().join().unwrap();
}

/// Where a match can end, given the text and where it starts.
type Meaning = Box<dyn Fn(&[u8], usize) -> BTreeSet<usize>>;

fn assertion(holds: impl Fn(&[u8], usize) -> bool + 'static) -> Meaning {
    Box::new(move |text, at| holds(text, at).then_some(at).into_iter().collect())
}

fn character(members: &'static [u8]) -> Meaning {
    Box::new(|text, at| {
        text.get(at).filter(|c| members.contains(c)).map(|_| at + 1).into_iter().collect()
    })
}

fn random_pattern(random: &mut Random, depth: usize) -> (String, Meaning) {
    if depth == 0 || random.below(7) == 0 {
        let is_word = |text: &[u8], at: usize| text.get(at).is_some_and(u8::is_ascii_alphabetic);
        let source = random.word(r"a a b b - . . [ab] ^ $ \b \B");
        let meaning = match source {
            "." => character(b"ab-"),
            "[ab]" => character(b"ab"),
            "^" => assertion(|_, at| at == 0),
            "$" => assertion(|text, at| at == text.len()),
            r"\b" | r"\B" => assertion(move |text, at| {
                (is_word(text, at) != is_word(text, at.wrapping_sub(1))) == (source == r"\b")
            }),
            _ => character(source.as_bytes()),
        };
        return (source.into(), meaning);
    }
    let (source, first) = random_pattern(random, depth - 1);
    match random.word("then then then then or or repeat repeat = ! <= <!") {
        "then" => {
            let (next, second) = random_pattern(random, depth - 1);
            let ends = move |text: &[u8], at| {
                first(text, at).iter().flat_map(|&at| second(text, at)).collect()
            };
            (source + &next, Box::new(ends))
        }
        "or" => {
            let (other, second) = random_pattern(random, depth - 1);
            (
                format!("({source}|{other})"),
                Box::new(move |text, at| &first(text, at) | &second(text, at)),
            )
        }
        "repeat" => {
            // No text is long enough to tell 7 from no bound.
            let (min, max) = [(0, 1), (0, 7), (1, 7), (2, 2), (2, 3), (3, 7)][random.below(6)];
            let ends = move |text: &[u8], at| {
                let (mut reached, mut ends) = (BTreeSet::from([at]), BTreeSet::new());
                for count in 0..=max {
                    ends.extend(reached.iter().filter(|_| count >= min));
                    reached = reached.iter().flat_map(|&at| first(text, at)).collect();
                }
                ends
            };
            (format!("({source}){{{min},{max}}}").replace(",7}", ",}"), Box::new(ends))
        }
        look => {
            let found = move |text: &[u8], at| match look.starts_with('<') {
                true => (0..=at).any(|start| first(text, start).contains(&at)),
                false => !first(text, at).is_empty(),
            };
            (
                format!("(?{look}{source})"),
                assertion(move |text, at| found(text, at) != look.ends_with('!')),
            )
        }
    }
}

#[test]
fn assertions_mean_what_they_are_defined_to() {
    let random = &mut Random(3);
    for round in 0..1500 {
        let (pattern, ends) = random_pattern(random, 2 + round % 4);
        let (matches, finds) = (matcher(&whole(&pattern)), matcher(&search(&pattern)));
        for length in (0..30).map(|index| index / 6 + index % 2) {
            let text: String = (0..length).map(|_| random.word("a b -")).collect();
            let found = (0..=length).any(|at| !ends(text.as_bytes(), at).is_empty());
            assert_eq!(finds(&text), found, "{pattern} in {text:?}");
            assert_eq!(
                matches(&text),
                ends(text.as_bytes(), 0).contains(&length),
                "{pattern} on {text:?}"
            );
        }
    }
}
