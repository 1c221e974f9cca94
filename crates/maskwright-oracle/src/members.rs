//! A list of members: which may come next, by the letter of the rules and an exhaustive search.

use std::collections::BTreeSet;

use maskwright_grammar::ir::Members;
use rustc_hash::FxHashSet;

use crate::orders::every_order;
use crate::spelled::{Place, Spelled};

pub struct List {
    pub members: Box<Members>,
    pub separator: usize,
    /// For each declared member, the symbol of its key and value.
    pub declared: Vec<usize>,
    /// For each class, its keys and the symbol of its value.
    pub others: Vec<(Spelled, usize)>,
}

/// The members written so far.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Progress {
    pub count: u32,
    declared: BTreeSet<usize>,
    classes: BTreeSet<usize>,
    /// Undeclared keys, if they must be distinct.
    keys: BTreeSet<Vec<u8>>,
}

/// A member that may come next.
pub enum Next {
    /// The symbol of its key and value.
    Declared(usize),
    /// Its class.
    Other(usize),
}

impl List {
    fn missing_keys(&self, progress: &Progress) -> impl Iterator<Item = usize> {
        let declared = &self.members.declared;
        (0..declared.len())
            .filter(|index| declared[*index].required && !progress.declared.contains(index))
    }

    pub fn may_end(&self, progress: &Progress) -> bool {
        let mut classes = self.members.others.iter().enumerate();
        self.missing_keys(progress).next().is_none()
            && classes.all(|(class, other)| !other.required || progress.classes.contains(&class))
            && (self.members.min..=self.members.max.unwrap_or(u32::MAX)).contains(&progress.count)
    }

    pub fn can_finish(&self, progress: &Progress, productive: &[bool]) -> bool {
        // No shortest ending is longer than this.
        let parts = (self.declared.len() + self.others.len()) as u32;
        let longest = self.members.min.max(progress.count + parts);
        let (mut seen, mut pending) = (FxHashSet::default(), vec![progress.clone()]);
        while let Some(progress) = pending.pop() {
            if self.may_end(&progress) {
                return true;
            }
            if progress.count < longest {
                let next = self.successors(&progress, productive).into_iter().map(|next| next.1);
                pending.extend(next.filter(|next| seen.insert(next.clone())));
            }
        }
        false
    }

    /// The members that the order allows, each with the progress after it. An undeclared key is
    /// any that is free: which one it is has no bearing on whether the list can be finished.
    pub fn successors(&self, progress: &Progress, productive: &[bool]) -> Vec<(Next, Progress)> {
        let mut found = Vec::new();
        if self.members.max.is_some_and(|max| progress.count >= max)
            || progress.count > 0 && !productive[self.separator]
        {
            return found;
        }
        let first_missing =
            self.missing_keys(progress).find(|&it| !self.members.declared[it].movable);
        let any_order = !self.members.ordered || first_missing.is_none();
        for (index, &member) in self.declared.iter().enumerate() {
            let in_order = any_order || first_missing.is_some_and(|missing| index <= missing);
            if productive[member] && !progress.declared.contains(&index) && in_order {
                let mut next = Progress { count: progress.count + 1, ..progress.clone() };
                next.declared.insert(index);
                found.push((Next::Declared(member), next));
            }
        }
        for (class, (_, value)) in self.others.iter().enumerate() {
            if any_order
                && productive[*value]
                && let Some(key) = self.free_key(
                    progress,
                    class,
                    &Place::default(),
                    &[],
                    &mut FxHashSet::default(),
                )
            {
                found.push((Next::Other(class), self.with_other(progress, class, &key)));
            }
        }
        found
    }

    pub fn with_other(&self, progress: &Progress, class: usize, key: &[u8]) -> Progress {
        let mut next = Progress { count: progress.count + 1, ..progress.clone() };
        next.classes.insert(class);
        if self.members.any_member_order {
            next.keys.extend(every_order(key));
        } else if self.members.distinct {
            next.keys.insert(key.to_vec());
        }
        next
    }

    fn taken<'a>(&'a self, progress: &'a Progress) -> impl Iterator<Item = &'a [u8]> {
        let declared = self.members.declared.iter().map(|member| member.key.as_bytes());
        declared.chain(progress.keys.iter().map(Vec::as_slice))
    }

    pub fn is_free(&self, progress: &Progress, key: &[u8]) -> bool {
        self.taken(progress).all(|taken| taken != key)
    }

    /// Whether a key of the class that starts with `prefix`, which leads to `place`, is free.
    pub fn may_become_free(
        &self,
        progress: &Progress,
        class: usize,
        place: &Place,
        prefix: &[u8],
    ) -> bool {
        self.taken(progress).all(|taken| !taken.starts_with(prefix))
            || self.free_key(progress, class, place, prefix, &mut FxHashSet::default()).is_some()
    }

    /// `seen` holds the places from which the search has already left every taken key behind.
    fn free_key(
        &self,
        progress: &Progress,
        class: usize,
        place: &Place,
        prefix: &[u8],
        seen: &mut FxHashSet<Place>,
    ) -> Option<Vec<u8>> {
        let keys = &self.others[class].0;
        if keys.is_final(place) && self.is_free(progress, prefix) {
            return Some(prefix.to_vec());
        }
        let contested = self.taken(progress).any(|taken| taken.starts_with(prefix));
        if !contested && !seen.insert(place.clone()) {
            return None;
        }
        keys.steps(place).iter().find_map(|(byte, next)| {
            self.free_key(progress, class, next, &[prefix, &[*byte]].concat(), seen)
        })
    }
}
