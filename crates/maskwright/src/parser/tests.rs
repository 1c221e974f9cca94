use super::small_map::SmallMap;
use super::{Arena, KeySet};
use crate::testing::{after, allowed, gbnf, masker};
use crate::{FastPath, Matcher, Tuning};

fn matcher(grammar: &str, off: &[FastPath]) -> Matcher {
    let masker = masker(&["a", "b", "(", ")", "+"], Tuning { off: off.into(), ..<_>::default() });
    masker.compile(&gbnf(grammar)).unwrap().matcher()
}

fn item_count(mut matcher: Matcher) -> usize {
    matcher.speculate(|_, items, _| items.len())
}

#[test]
fn left_recursion_shares_one_frame() {
    let start = matcher(r#"root ::= root "+" "a" | "(" root ")" | "a""#, &[]);
    let mut matcher = after(start, &format!("(a{}", "+a".repeat(200)));
    assert_eq!(allowed(&mut matcher), [")", "+"]);
    assert_eq!(item_count(matcher), 1);
}

#[test]
fn parses_that_differ_only_in_their_past_are_merged() {
    let words = "root ::= item+\nitem ::= [ab]+ | \"(\" root \")\"";
    let counted = "root ::= item{1,50}\nitem ::= [ab]+ | \"(\" root \")\"";
    let text = format!("({}", "ab".repeat(20));
    for grammar in [words, counted] {
        assert!(item_count(after(matcher(grammar, &[]), &text)) <= 2);
    }
    assert!(item_count(after(matcher(counted, &[FastPath::MergedParses]), &text)) >= 40);
}

#[test]
fn merging_keeps_both_bounds_of_a_count() {
    let grammar = "root ::= item{3,4}\nitem ::= [ab]+ | \"(\" root \")\"";
    let next = |text| allowed(&mut after(matcher(grammar, &[]), text));
    assert_eq!(next("ab"), ["a", "b", "("]);
    assert_eq!(next("aba"), ["a", "b", "(", "<stop>"]);
    assert_eq!(next("ababab(aaa)ab"), ["a", "b", "(", "<stop>"]);
    assert_eq!(next("ababab(aaa)ab(aaa)"), ["<stop>"]);
}

#[test]
fn adding_a_key_leaves_earlier_sets_as_they_were() {
    let keys: [&[u8]; 7] = [b"ab", b"b", b"", b"abc", b"c", b"a", b"bc"];
    let (mut arena, mut sets) = (Arena::default(), vec![KeySet::EMPTY]);
    for key in keys {
        sets.push(arena.with_key(sets[sets.len() - 1], key));
    }
    for (count, &set) in sets.iter().enumerate() {
        let held = keys.into_iter().filter(|key| arena.holds(set, key));
        assert_eq!(Vec::from_iter(held), keys[..count]);
    }
}

#[test]
fn a_small_map_keeps_first_values_as_it_grows() {
    let mut map = SmallMap::default();
    for size in [5, 100, 5] {
        map.clear();
        for key in 0..size {
            assert!(map.add(key, key + 1) && !map.add(key / 2, 0));
        }
        assert!((0..200).all(|key| map.get(&key) == (key < size).then_some(key + 1)));
    }
}
