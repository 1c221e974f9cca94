//! Seeded properties of number sets, against integer arithmetic and against doubles.

use std::cmp::Ordering;
use std::collections::HashMap;

use num_bigint::BigInt;

use super::{Decimal, NumberSet};
use crate::regex::tests::{Random, automaton, matcher};
use crate::regular::StateId;
use crate::{ErrorKind, Limits};

/// Bounds and points, and the texts that are tried beside random ones.
const LANDMARKS: &str = "0 0.0 1 1.0 -1 2 2.5 -2.5 7 9 10 99 100 101 255 0.1 0.25 0.999 19.99 -0.001 2e-05 1.5e-07 \
    1234.5678 -180 0.30000000000000004 4503599627370495.5 9007199254740993 9223372036854775807 \
    -9223372036854775808 1e+16 1e+23 1.5e+300 1e+308 1.7976931348623157e+308 -1.7976931348623157e+308 5e-324";
const STEPS: &str = "1 2 3 5 7 10 12 250 0.5 0.25 0.1 0.01 1.5 6.75 1e-06 62.5";

const ROUNDS: usize = 240;

/// A set as its definition.
#[derive(Debug)]
enum Model {
    Integers,
    Point(&'static str),
    Bound(&'static str, Ordering, bool),
    Multiples(&'static str),
    Not(Box<Model>),
    And(Box<[Model; 2]>),
    Or(Box<[Model; 2]>),
}

/// A JSON number times 10^1100.
fn scaled(text: &str) -> BigInt {
    let (mantissa, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
    let zeros = 1100 + power.parse::<i32>().unwrap() - places;
    mantissa.replace('.', "").parse::<BigInt>().unwrap() * BigInt::from(10).pow(zeros as u32)
}

fn is_float(text: &str) -> bool {
    text.contains(['.', 'e', 'E'])
}

/// The value that Python loads, to 400 places and times 10^1100.
fn loaded(text: &str) -> BigInt {
    if is_float(text) {
        scaled(&format!("{:.400}", text.parse::<f64>().unwrap()))
    } else {
        scaled(text)
    }
}

fn decimal(text: &str) -> Decimal {
    Decimal::parse(text).unwrap()
}

/// A text's value as it is written and as it is loaded.
struct Values([BigInt; 2]);

impl Values {
    fn new(text: &str) -> Self {
        Self([scaled(text), loaded(text)])
    }
}

impl Model {
    fn random(random: &mut Random, depth: usize) -> Self {
        let mut pair =
            || Box::new([Self::random(random, depth - 1), Self::random(random, depth - 1)]);
        if depth > 0 {
            let pair = pair();
            return match random.below(6) {
                0 => Self::Not(Box::new(Self::And(pair))),
                1 | 2 => Self::Or(pair),
                _ => Self::And(pair),
            };
        }
        match random.below(9) {
            0 => Self::Integers,
            1 => Self::Point(random.word(LANDMARKS)),
            2 | 3 => Self::Multiples(random.word(STEPS)),
            kind => {
                let side = if kind % 2 == 0 { Ordering::Greater } else { Ordering::Less };
                Self::Bound(random.word(LANDMARKS), side, random.below(2) == 0)
            }
        }
    }

    fn set(&self) -> NumberSet {
        match self {
            Self::Integers => NumberSet::integers(),
            Self::Point(text) => NumberSet::points([decimal(text)]),
            Self::Bound(text, Ordering::Less, inclusive) => {
                NumberSet::below(decimal(text), *inclusive)
            }
            Self::Bound(text, _, inclusive) => NumberSet::above(decimal(text), *inclusive),
            Self::Multiples(text) => NumberSet::multiples(decimal(text)),
            Self::Not(inner) => inner.set().complement(),
            Self::And(pair) => pair[0].set().intersect(&pair[1].set()).unwrap(),
            Self::Or(pair) => pair[0].set().union(&pair[1].set()).unwrap(),
        }
    }

    /// With `view` 1, all but `multipleOf` goes by the loaded values.
    fn holds(
        &self,
        number: &Values,
        view: usize,
        known: &mut HashMap<&'static str, Values>,
    ) -> bool {
        let value = &number.0[view];
        let mut constant = |text, view: usize| {
            known.entry(text).or_insert_with(|| Values::new(text)).0[view].clone()
        };
        match self {
            Self::Integers => value % constant("1", 0) == BigInt::ZERO,
            Self::Point(text) => *value == constant(text, view),
            Self::Bound(text, side, inclusive) => match value.cmp(&constant(text, view)) {
                Ordering::Equal => *inclusive,
                order => order == *side,
            },
            Self::Multiples(text) => &number.0[0] % constant(text, 0) == BigInt::ZERO,
            Self::Not(inner) => !inner.holds(number, view, known),
            Self::And(pair) => pair.iter().all(|part| part.holds(number, view, known)),
            Self::Or(pair) => pair.iter().any(|part| part.holds(number, view, known)),
        }
    }

    /// Whether the text is a member both as it is written and as it is loaded.
    fn allows(&self, number: &Values, known: &mut HashMap<&'static str, Values>) -> bool {
        let rounded = Values([number.0[1].clone(), number.0[1].clone()]);
        self.holds(number, 0, known)
            && (self.holds(number, 1, known) || self.holds(&rounded, 1, known))
    }

    fn mentions(&self, test: fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Not(inner) => inner.mentions(test),
                Self::And(pair) | Self::Or(pair) => pair.iter().any(|part| part.mentions(test)),
                _ => false,
            }
    }
}

/// As `json.dumps` writes a float.
fn dumps(double: f64) -> String {
    let text = format!("{double:?}");
    match text.split_once('e') {
        Some((mantissa, power)) => format!("{mantissa}e{:+03}", power.parse::<i32>().unwrap()),
        None => text,
    }
}

/// Texts near the landmarks, each with whether `json.dumps` writes it.
fn texts(random: &mut Random) -> Vec<(String, bool, Values)> {
    let mut texts = Vec::new();
    for landmark in LANDMARKS.split_whitespace().chain(STEPS.split_whitespace()) {
        let double = landmark.parse::<f64>().unwrap();
        let near = [double, -double, double.next_up(), double.next_down(), double * 3.0];
        texts.extend(near.into_iter().filter(|x| x.is_finite()).map(|x| (dumps(x), true)));
        texts.push((format!("{double:E}"), false));
        if let Ok(integer) = landmark.parse::<i128>() {
            texts.extend((-1..=1).map(|step| ((integer + step).to_string(), true)));
            let fractions = [".00", ".00000000000000000001", ".99999999999999999999"];
            texts.extend(fractions.map(|fraction| (format!("{}{fraction}", integer - 1), false)));
        }
    }
    for _ in 0..60 {
        let (digits, power) = (random.below(3000), random.word("-9 -7 -3 -2 -1 0 0 1 14 17 40"));
        texts.push((dumps(format!("{digits}e{power}").parse().unwrap()), true));
        texts.push((digits.to_string(), true));
    }
    texts.extend(["1e-400", "-1e-400", "-0", "0.10", "12.5e-3"].map(|text| (text.into(), false)));
    texts.sort();
    texts.dedup();
    texts.into_iter().map(|(text, dumped)| (text.clone(), dumped, Values::new(&text))).collect()
}

#[test]
fn sets_and_their_texts_agree_with_exact_arithmetic_and_with_doubles() {
    let (random, known) = (&mut Random(1), &mut HashMap::new());
    let texts = texts(random);
    for round in 0..ROUNDS {
        let model = Model::random(random, round % 3);
        let set = model.set();
        assert!(set.intersect(&set.complement()).unwrap().is_empty(), "{model:?}");
        assert_eq!(
            set.union(&set.complement()).unwrap().complement(),
            NumberSet::none(),
            "{model:?}"
        );
        let language = set.language(false, &Limits::default());
        if language.as_ref().is_err_and(|error| error.message().contains("remainders")) {
            continue;
        }
        let accepts = matcher(&language.unwrap_or_else(|_| crate::regular::Regex::nothing()));
        let may_be_bare = model
            .mentions(|part| matches!(part, Model::Integers | Model::Point(_) | Model::Not(_)));
        for (text, dumped, values) in &texts {
            let [exactly, as_loaded] = [0, 1].map(|view| model.holds(values, view, known));
            assert_eq!(set.contains(&decimal(text)), exactly, "{text} in {model:?}");
            assert!(!(exactly && set.is_empty()), "{text} in {model:?}");
            if accepts(text) {
                assert!(model.allows(values, known), "{text} passes {model:?}");
            } else if exactly && as_loaded && *dumped {
                let is_bare = may_be_bare && is_float(text) && decimal(text).is_integer();
                // 2^63 is written as another integer, so each view may pass by another option.
                let is_torn =
                    text.ends_with("e+18") && model.mentions(|part| matches!(part, Model::Or(_)));
                assert!(is_bare || is_torn, "{text} fails {model:?}");
            }
        }
    }
}

#[test]
fn random_walks_end_in_finite_members() {
    let (random, known) = (&mut Random(4), &mut HashMap::new());
    for round in 0..ROUNDS {
        let model = Model::random(random, round % 3);
        let Ok(language) = model.set().language(false, &Limits::default()) else { continue };
        let automaton = automaton(&language);
        for _ in (0..10).take_while(|_| automaton.start() != StateId::DEAD) {
            let (mut text, mut state) = (String::new(), automaton.state(automaton.start()));
            loop {
                let next = |byte| automaton.next(state, byte).unwrap();
                let bytes: Vec<_> =
                    state.first.iter().filter(|&byte| next(byte) != StateId::DEAD).collect();
                if bytes.is_empty() || (state.accepting && random.below(12) == 0) {
                    break;
                }
                // Repeating a byte keeps the walk close to round bounds.
                let again =
                    text.bytes().last().filter(|last| bytes.contains(last) && random.below(2) == 0);
                let byte = again.unwrap_or(bytes[random.below(bytes.len())]);
                text.push(byte.into());
                state = automaton.state(next(byte));
            }
            assert!(
                serde_json::from_str::<f64>(&text).is_ok_and(f64::is_finite),
                "{text} in {model:?}"
            );
            assert!(model.allows(&Values::new(&text), known), "{text} passes {model:?}");
        }
    }
}

#[test]
fn canonical_texts_load_as_different_members() {
    let random = &mut Random(2);
    let texts = texts(random);
    for round in 0..ROUNDS / 3 {
        let model = Model::random(random, round % 3);
        let Ok(language) = model.set().language(true, &Limits::default()) else { continue };
        let (accepts, mut seen) = (matcher(&language), HashMap::new());
        for (text, _, values) in &texts {
            let holds = model.holds(values, 0, &mut HashMap::new());
            if accepts(text) {
                assert!(holds, "{text} passes {model:?}");
                assert_eq!(seen.insert(&values.0[1], text), None, "{text} in {model:?}");
            } else {
                let is_short = text.len() < 9 && !text.ends_with('0') && !text.contains(['e', 'E']);
                assert!(!(holds && is_short), "{text} fails {model:?}");
            }
        }
    }
}

fn range(low: &str, high: &str, inclusive: bool) -> NumberSet {
    let above = NumberSet::above(decimal(low), inclusive);
    above.intersect(&NumberSet::below(decimal(high), inclusive)).unwrap()
}

fn multiples_in(step: &str, range: &NumberSet) -> NumberSet {
    NumberSet::multiples(decimal(step)).intersect(range).unwrap()
}

#[test]
fn emptiness_is_exact() {
    let odd =
        NumberSet::integers().intersect(&NumberSet::multiples(2.into()).complement()).unwrap();
    assert!(odd.intersect(&range("1", "3", false)).unwrap().is_empty());
    assert!(!odd.intersect(&range("1", "3.1", false)).unwrap().is_empty());
    assert!(multiples_in("4", &odd).is_empty());
    assert!(multiples_in("0.3", &range("-0.6", "-0.3", false)).is_empty());
    assert!(!multiples_in("0.3", &range("-0.6", "-0.29", false)).is_empty());
    assert!(!range("1", "1.00000000000000000001", false).is_empty());
}

#[test]
fn spellings_follow_the_kind_of_set() {
    let long = "9".repeat(64);
    let cases = [
        (
            NumberSet::all(),
            format!("1E5 12.5e-3 -0 0.10 0e0 1e-999 1e308 {long}.{long}e244"),
            format!("01 1. .5 +1 1e309 1.8e308 {long}9 0.{long}9 {long}e245"),
        ),
        (NumberSet::integers(), format!("-0 {long}"), "1.0 1e2 1e+16".into()),
        (
            NumberSet::integers().complement(),
            "0.5 1e-05".into(),
            "1 1.0 1e+16 1e-400 9007199254740993.5".into(),
        ),
        (NumberSet::point(decimal("1")), "1".into(), "1.0".into()),
        (NumberSet::point(decimal("1.0")), "1 1.0".into(), "1.5".into()),
        (range("0", "1000", true), "1.0 -0.0 1e3 2.5E+2 0.10".into(), "1.1e3 -0.1".into()),
        (
            multiples_in("1073741824", &range("0", "1e10", true)),
            "0 2147483648".into(),
            "1 10737418240".into(),
        ),
        (
            multiples_in("0.123456789", &range("0", "1", false)),
            "0.246913578".into(),
            "0 0.2".into(),
        ),
    ];
    for (set, accepted, rejected) in cases {
        let accepts = matcher(&set.language(false, &Limits::default()).unwrap());
        accepted.split(' ').for_each(|text| assert!(accepts(text), "{text} fails {set:?}"));
        rejected.split(' ').for_each(|text| assert!(!accepts(text), "{text} passes {set:?}"));
    }
}

#[test]
fn what_cannot_be_written_is_refused() {
    let kind = |set: NumberSet| set.language(false, &Limits::default()).unwrap_err().kind();
    assert_eq!(kind(NumberSet::multiples(decimal("123456789"))), ErrorKind::Unsupported);
    assert_eq!(kind(NumberSet::above(decimal("1e400"), true)), ErrorKind::Limit);
    assert_eq!(kind(range("1", "1.00000000000000000001", false)), ErrorKind::Limit);
    assert_eq!(Decimal::parse("1e99999999999").unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(Decimal::parse("1.e5").unwrap_err().kind(), ErrorKind::Invalid);
}
