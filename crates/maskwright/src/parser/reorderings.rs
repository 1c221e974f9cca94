//! Takes an item of a unique array together with every order of its objects' members.
//!
//! The set of earlier keys stays a trie to those who read it. But the paths on which the same
//! members have been written share what follows them, so `k` members cost `2^k` and not `k!`.

use maskwright_grammar::regular::{Automaton, StateId, Window};
use maskwright_grammar::work::deeper;
use maskwright_grammar::{Fork, Reorderings};
use rustc_hash::FxHashMap;

use super::{KeySet, Parser};
use crate::Result;
use crate::program::{List, Other};

/// Identifies a set, since the copies of its root share their branches.
type FirstBranch = Option<(u8, KeySet)>;

struct Insertion<'i> {
    orders: Reorderings<'i>,
    /// The items' language, which rules out most orders if required keys keep theirs.
    automaton: &'i Automaton,
    /// What each set has become at a fork.
    done: FxHashMap<(FirstBranch, Fork, StateId), KeySet>,
}

impl Parser<'_> {
    /// `set` and each text that counts as `key`, which is of the class `other`.
    pub fn with_key(
        &mut self,
        list: &List,
        other: &Other,
        set: KeySet,
        key: &[u8],
    ) -> Result<KeySet> {
        if !list.any_member_order {
            return Ok(self.arena.with_key(set, key));
        }
        let terminal = &self.program[other.key];
        let (orders, done) = (Reorderings::new(key), FxHashMap::default());
        let insertion = &mut Insertion { orders, automaton: &terminal.automaton, done };
        self.with_orders(insertion, set, Fork::default(), terminal.start)
    }

    /// `set` and the texts from `fork` on that the automaton can read from `state`.
    fn with_orders(
        &mut self,
        insertion: &mut Insertion,
        mut set: KeySet,
        fork: Fork,
        state: StateId,
    ) -> Result<KeySet> {
        let place = (self.arena.branches(set).next(), fork, state);
        if let Some(&known) = insertion.done.get(&place) {
            return Ok(known);
        }
        'steps: for (bytes, next) in Vec::from_iter(insertion.orders.steps(&place.1)) {
            self.fuel.spend(4 + bytes.len())?;
            let mut state = state;
            for &byte in &bytes {
                let Some((after, _)) = insertion.automaton.step(state, Window::ANY, byte)? else {
                    continue 'steps;
                };
                state = after;
            }
            let old = bytes.iter().fold(set, |set, &byte| self.arena.after(set, byte));
            let new = match next {
                Some(fork) => deeper(|| self.with_orders(insertion, old, fork, state))?,
                None => self.arena.with_key(old, &[]),
            };
            if new != old {
                set = self.arena.with_rests(set, &bytes, new);
            }
        }
        insertion.done.insert(place, set);
        Ok(set)
    }
}
