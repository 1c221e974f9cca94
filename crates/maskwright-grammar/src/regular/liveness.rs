//! Decides whether a term matches any text, so that the automaton has no dead ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::ByteSet;
use super::terms::{NOTHING, TermId, Terms};
use crate::Result;
use crate::work::Meter;

/// The verdicts of earlier searches.
#[derive(Debug, Default)]
pub(super) struct Liveness(FxHashMap<TermId, bool>);

impl Liveness {
    fn known(&self, terms: &Terms, term: TermId) -> Option<bool> {
        match term {
            NOTHING => Some(false),
            _ if terms[term].inhabited => Some(true),
            _ => self.0.get(&term).copied(),
        }
    }

    /// Searches the derivatives by `representatives`, one byte of each class, nearest the end
    /// first.
    pub fn is_live(
        &mut self,
        terms: &mut Terms,
        start: TermId,
        representatives: ByteSet,
        meter: &mut Meter,
    ) -> Result<bool> {
        if let Some(live) = self.known(terms, start) {
            return Ok(live);
        }
        let mut sources: FxHashMap<TermId, Vec<TermId>> =
            FxHashMap::from_iter([(start, Vec::new())]);
        let mut open = BinaryHeap::from([(Reverse(0), Reverse(0), start)]);
        while let Some((.., term)) = open.pop() {
            for byte in (terms[term].first & representatives).iter() {
                let next = terms.derive(term, byte);
                meter.spend(4 * std::mem::take(&mut terms.work))?;
                match self.known(terms, next) {
                    Some(false) => {}
                    Some(true) => {
                        let mut live = vec![term];
                        while let Some(term) = live.pop() {
                            self.0.insert(term, true);
                            live.extend(sources.remove(&term).unwrap_or_default());
                        }
                        return Ok(true);
                    }
                    None => {
                        let order = Reverse(sources.len());
                        let known_sources = sources.entry(next).or_insert_with(|| {
                            open.push((Reverse(terms[next].shortest), order, next));
                            Vec::new()
                        });
                        known_sources.push(term);
                    }
                }
            }
        }
        self.0.extend(sources.into_keys().map(|term| (term, false)));
        Ok(false)
    }
}
