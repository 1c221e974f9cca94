//! What an automaton says of lengths and dead ends, against a plain search of its own transitions.
//! Which texts it accepts is checked by the regex cases and by the oracle.

use std::collections::BTreeSet;

use super::*;
use crate::Limits;
use crate::regex::built_in;

const PATTERNS: [&str; 12] = [
    "(ab)*",
    "(a{2,3}é){2,}",
    "a{3}|b{7,9}|é{12,}",
    r"(a+b?){2,5}",
    r"([aé]{1,3}\n?){1,4}",
    r"(a{3}|b{5})*c",
    r"(?=.*ab)(?=.*é)[abé]*",
    r"(?!.*aa)[ab]{2,9}",
    r"(?=(..)*$)(?=(...)*$)[a😀]+",
    r#"[ab"]*(?<!a)b"#,
    r"(?:[ab](?!a))*é{2}",
    "(a?b?){3}c{0,2}",
];

fn automaton(language: Regex, spelling: Spelling) -> Automaton {
    let terminal = Terminal::new(language, spelling, Window::new(0, Some(99)));
    Automaton::new(&terminal, Alphabet::ALL, &Limits::default()).unwrap()
}

fn successors(automaton: &Automaton, state: StateId) -> BTreeSet<StateId> {
    let bytes = automaton.classes().iter().filter_map(ByteSet::first);
    let next = bytes.map(|byte| automaton.after(state, &[byte]).unwrap());
    next.filter(|&state| state != StateId::DEAD).collect()
}

/// Each state that `start` leads to with a count of at most `most`, with each such count.
fn reachable(automaton: &Automaton, start: StateId, most: u32) -> BTreeSet<(StateId, u32)> {
    let (mut met, mut open) = (BTreeSet::new(), vec![(start, 0)]);
    while let Some((state, count)) = open.pop() {
        if count <= most && met.insert((state, count)) {
            let counted = |next| (next, count + u32::from(automaton.state(next).counts));
            open.extend(successors(automaton, state).into_iter().map(counted));
        }
    }
    met
}

fn fewest_bytes(automaton: &Automaton, start: StateId) -> u32 {
    let mut level = BTreeSet::from([start]);
    for bytes in 0..200 {
        if level.iter().any(|&state| automaton.state(state).accepting) {
            return bytes;
        }
        level = level.into_iter().flat_map(|state| successors(automaton, state)).collect();
    }
    panic!("a live state is a dead end");
}

#[test]
fn lengths_are_those_of_the_texts_that_can_follow() {
    for (pattern, spelling) in PATTERNS.iter().flat_map(|pattern| {
        [Spelling::Utf8, Spelling::Json(Escapes::NonAscii)].map(|spelling| (pattern, spelling))
    }) {
        let automaton = &automaton(built_in(pattern), spelling);
        let longest_finish = automaton.longest_finish().unwrap().expect(pattern);
        let states = reachable(automaton, automaton.start(), 6).into_iter().map(|it| it.0);
        for state in BTreeSet::from_iter(states) {
            let ends = reachable(automaton, state, 20).into_iter();
            let ends = ends.filter(|it| automaton.state(it.0).accepting).map(|it| it.1);
            let (counts, settled) = (BTreeSet::from_iter(ends), automaton.settled(state));
            assert!(counts.contains(&automaton.enough(state)), "{pattern}");
            assert!(
                (settled..20).all(|n| counts.contains(&n) == counts.contains(&20)),
                "{pattern}"
            );
            for (min, max) in
                (0..16).rev().flat_map(|min| (min..min + 4).map(move |max| (min, max)))
            {
                let fits = automaton.fits(state, Window { min, max }).unwrap();
                assert_eq!(fits, counts.range(min..=max).count() > 0, "{pattern} {min} {max}");
            }
            assert_eq!(automaton.fewest(state).ok().as_ref(), counts.first(), "{pattern}");
            let (bytes, shortest) =
                (fewest_bytes(automaton, state), automaton.state(state).shortest);
            assert!((shortest..=longest_finish).contains(&bytes), "{pattern}");
            assert!(shortest == bytes || !automaton.is_shortest_exact(), "{pattern}");
        }
    }
}

#[test]
fn a_state_keeps_only_the_counts_that_no_other_covers() {
    // Without that, each letter would add one more possible count of rounds, and so a state.
    for pattern in [r"(\w+\s?){1,100}", r"(\S+\s*){2,50}"] {
        let automaton = automaton(built_in(pattern), Spelling::Utf8);
        assert!(automaton.matches(&[b'a'; 90]).unwrap());
        assert!(automaton.state_count() < 8, "{pattern}");
    }
}

#[test]
fn a_prefix_is_live_exactly_when_a_multiple_in_range_starts_with_it() {
    for (modulus, fewest, most) in [(7, 1, 2), (864, 2, 5), (4096, 1, 4), (30_011, 5, 5)] {
        let range = Regex::ranges([('0', '9')]).repeat(fewest, Some(most));
        let automaton =
            automaton(Regex::intersection([range, Regex::multiple(modulus)]), Spelling::Utf8);
        let texts = (fewest..=most).flat_map(|width| {
            let multiples = (0..10u64.pow(width)).step_by(modulus as usize);
            multiples.map(move |n| format!("{n:0width$}", width = width as usize))
        });
        let texts = Vec::from_iter(texts);
        for prefix in (0..1000).flat_map(|n| [format!("{n}"), format!("{n:03}")]) {
            let state = automaton.after(automaton.start(), prefix.as_bytes()).unwrap();
            let is_live = texts.iter().any(|text| text.starts_with(&prefix));
            assert_eq!(state != StateId::DEAD, is_live, "{prefix} of {modulus}");
        }
        // A search through the remainders would have made a term for each of them.
        assert!(automaton.heap_bytes() < 2 << 20);
    }
}

#[test]
fn a_repetition_beside_a_lookahead_becomes_a_length() {
    let lifted = Terminal::text(built_in(r"(?!.*sorry)(?=.{8,300}$)[a-z]{1,280}"))
        .with_repetition_as_length();
    assert_eq!(lifted.length, Window::new(8, Some(280)));
    let automaton = Automaton::new(&lifted, Alphabet::ALL, &Limits::default()).unwrap();
    assert!(automaton.matches(&[b'a'; 280]).unwrap() && automaton.state_count() < 5);
    assert!(!automaton.matches(&[b'a'; 281]).unwrap() && !automaton.matches(b"sosorryso").unwrap());
}

#[test]
fn more_letters_than_there_are_bytes_are_told_apart() {
    let names = Vec::from_iter(('一'..).step_by(7).take(600).map(|c| format!("{c}{c}")));
    let language = Regex::choice(names.iter().map(|name| Regex::literal(name)));
    let automaton = automaton(language, Spelling::Utf8);
    for pair in names.windows(2) {
        assert!(automaton.matches(pair[0].as_bytes()).unwrap());
        assert!(!automaton.matches(&pair.concat().as_bytes()[3..9]).unwrap());
    }
}
