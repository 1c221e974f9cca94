//! A growing list whose clones share their past.

use std::ops::{Index, Range};
use std::sync::Arc;

const CHUNK: usize = 256;
const FIRST_CAPACITY: usize = 32;

/// A vector that is cheap to clone however long it is: all but its recent end is frozen in shared
/// chunks. Entries refer to each other by index, so cycles are harmless and freeing never recurses.
#[derive(Clone, Debug)]
pub(crate) struct Log<T> {
    frozen: Option<Arc<Vec<Arc<[T]>>>>,
    frozen_len: usize,
    recent: Vec<T>,
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self { frozen: None, frozen_len: 0, recent: Vec::new() }
    }
}

impl<T: Copy> Log<T> {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { recent: Vec::with_capacity(capacity), ..Self::default() }
    }

    #[inline]
    pub fn len(&self) -> u32 {
        (self.frozen_len + self.recent.len()) as u32
    }

    /// Returns the new entry's index.
    #[inline]
    pub fn push(&mut self, entry: T) -> u32 {
        if self.recent.capacity() == 0 {
            self.recent.reserve(FIRST_CAPACITY);
        }
        self.recent.push(entry);
        self.len() - 1
    }

    /// Returns the new entries' indexes.
    #[inline]
    pub fn extend(&mut self, entries: impl IntoIterator<Item = T>) -> Range<u32> {
        let start = self.len();
        entries.into_iter().for_each(|entry| _ = self.push(entry));
        start..self.len()
    }

    #[inline]
    pub fn extend_from_slice(&mut self, entries: &[T]) {
        if self.recent.capacity() == 0 {
            self.recent.reserve(FIRST_CAPACITY);
        }
        self.recent.extend_from_slice(entries);
    }

    pub fn range(&self, range: Range<u32>) -> impl Iterator<Item = T> {
        range.map(|index| self[index])
    }

    /// An entry that was pushed since the last [`Log::freeze`].
    #[inline]
    pub fn recent_mut(&mut self, index: u32) -> &mut T {
        &mut self.recent[index as usize - self.frozen_len]
    }

    #[inline]
    pub fn truncate(&mut self, len: u32) {
        if (len as usize) < self.frozen_len {
            self.thaw(len as usize / CHUNK);
        }
        self.recent.truncate(len as usize - self.frozen_len);
    }

    #[cold]
    fn thaw(&mut self, chunk: usize) {
        let chunks = Arc::make_mut(self.frozen.get_or_insert_default());
        self.recent.clear();
        self.recent.extend_from_slice(&chunks[chunk]);
        chunks.truncate(chunk);
        self.frozen_len = chunk * CHUNK;
    }

    /// Promises that no entry so far will change.
    #[inline]
    pub fn freeze(&mut self) {
        if self.recent.len() >= 2 * CHUNK {
            self.move_to_chunks();
        }
    }

    #[cold]
    fn move_to_chunks(&mut self) {
        let moved = (self.recent.len() / CHUNK - 1) * CHUNK;
        Arc::make_mut(self.frozen.get_or_insert_default())
            .extend(self.recent[..moved].chunks(CHUNK).map(Arc::from));
        self.recent.drain(..moved);
        self.frozen_len += moved;
    }
}

impl<T> Index<u32> for Log<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: u32) -> &T {
        let index = index as usize;
        match &self.frozen {
            Some(chunks) if index < self.frozen_len => &chunks[index / CHUNK][index % CHUNK],
            _ => &self.recent[index - self.frozen_len],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_and_their_clones_behave_as_vectors() {
        let mut pairs = vec![(Log::default(), Vec::new())];
        for round in 0..200 {
            let (log, vector) = &mut pairs[round * 7 % (round / 25 + 1)];
            for entry in 0..round * 37 % 700 {
                assert_eq!(log.push((round, entry)) as usize, vector.len());
                vector.push((round, entry));
            }
            log.freeze();
            if round % 3 == 2 {
                // Most of these lengths lie within a frozen chunk, which a clone may share.
                vector.truncate(vector.len() * (round % 10) / 10);
                log.truncate(vector.len() as u32);
            }
            if round % 25 == 24 {
                let clone = (log.clone(), vector.clone());
                pairs.push(clone);
            }
            assert!(pairs.iter().all(|it| it.0.range(0..it.0.len()).eq(it.1.iter().copied())));
        }
        assert!(pairs.iter().any(|(log, _)| log.frozen_len > 0));
    }
}
