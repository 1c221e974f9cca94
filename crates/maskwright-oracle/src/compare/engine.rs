//! The engine under test, in a random configuration.

use std::ops::Deref;

use maskwright::{Error, FastPath, Masker, MaskerOptions, Matcher, Tuning};

use crate::{Dice, Tokens, coverage};

/// A masker that adds the fast paths that it took to the [`coverage`] when it is dropped.
pub struct Engine {
    masker: Masker,
    tuning: Tuning,
}

/// A masker for `tokens` with all, most, some or none of the fast paths. Its thresholds are mostly
/// low enough for a small case, and its cache is sometimes so small that it evicts all the time.
pub fn masker(dice: &mut Dice, tokens: &Tokens) -> Engine {
    let mut options = MaskerOptions::default();
    options.threads = Some(2);
    options.cache_bytes = dice.pick(&[options.cache_bytes, options.cache_bytes, 30_000, 0]);
    let off = match dice.below(8) {
        0..4 => Vec::new(),
        4 | 5 => vec![dice.pick(FastPath::ALL)],
        6 => FastPath::ALL.iter().copied().filter(|_| dice.one_in(2)).collect(),
        _ => FastPath::ALL.to_vec(),
    };
    options.tuning = Tuning { off, counting: true, eager: !dice.one_in(4) };
    let tuning = options.tuning.clone();
    Engine { masker: Masker::with_options(tokens.vocabulary(), options), tuning }
}

impl Deref for Engine {
    type Target = Masker;

    fn deref(&self) -> &Masker {
        &self.masker
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return eprintln!("the masker had {:?}", self.tuning);
        }
        for &path in FastPath::ALL {
            let (is_off, taken) = (self.tuning.off.contains(&path), self.times_taken(path));
            assert!(!is_off || taken == 0, "{path:?} is taken, though it is off");
            coverage::add(&format!("maskers without {path:?}"), is_off.into());
            coverage::add(&format!("maskers that took {path:?}"), (taken > 0).into());
        }
    }
}

/// A row that is a word too wide, and full of bits that a fill must overwrite.
pub(super) fn dirty_row(matcher: &Matcher) -> Vec<u32> {
    vec![0x5555_5555; matcher.vocabulary().bitmask_words() + 1]
}

/// The ids that a row allows.
pub(super) fn ids(row: &[u32]) -> Vec<u32> {
    (0..32 * row.len() as u32).filter(|id| row[*id as usize / 32] >> (id % 32) & 1 == 1).collect()
}

/// The ids that a matcher's next mask allows. As in Python, a quick attempt comes first.
pub fn mask(matcher: &mut Matcher) -> Result<Vec<u32>, Error> {
    let mut row = dirty_row(matcher);
    if matcher.try_fill_bitmask(&mut row)? {
        coverage::add("quick masks", 1);
    } else {
        assert_eq!(row, dirty_row(matcher), "a quick attempt that gave up has written to the row");
        coverage::add("masks after a quick attempt", 1);
        matcher.fill_bitmask(&mut row)?;
    }
    Ok(ids(&row))
}
