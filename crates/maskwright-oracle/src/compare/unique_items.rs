//! Walks through arrays whose items must differ as values, and not only as texts.

use super::{Case, masker};
use crate::{Dice, Kind, coverage, generate, owing};

/// Walks a unique array whose items may have their keys in several orders, with tokens that reach
/// from one item into the next.
pub fn unique_objects(dice: &mut Dice) {
    let mut tokens = generate::tokens(dice, 20);
    let pieces = r#"{"a" {"b" ,"a": ,"b": ": 0} 0}, }, },{ },{" 0},{"a":0} "} "}] }] }} 70,""#;
    tokens.entries.extend(pieces.split(' ').map(|text| (Kind::Ordinary, text.into())));
    let (masker, Ok(grammar)) = (masker(dice, &tokens), owing::unique_objects(dice)) else {
        return;
    };
    let Some(case) = Case::new(masker.compile(&grammar), &tokens, &grammar, &grammar) else {
        return;
    };
    let dice = &mut dice.spawn(8000);
    let walker = &mut case.walker();
    while !case.parse(walker).is_finished() && walker.history.len() < 120 {
        let (found, expected) = (case.mask(walker), case.oracle.mask(case.parse(walker)));
        case.check_mask(walker, &found, &expected);
        case.check(walker, !expected.is_empty(), "the oracle met a dead end");
        // The array goes on until its items run out.
        let goes_on = |id: &u32| !tokens.entries[*id as usize].1.contains(&b']');
        let going_on = Vec::from_iter(expected.iter().copied().filter(goes_on));
        case.accept(walker, dice.pick(if going_on.is_empty() { &expected } else { &going_on }));
    }
    coverage::add("unique arrays that ran out of items", case.parse(walker).is_finished().into());
    let budget = 20 + dice.below(40);
    case.walk_within(dice, budget);
}
