//! Finds the longest earlier occurrence of the output's end, in time that is linear in the text.

use memchr::memmem;

/// A repeat of this length is as convincing as any longer one.
const LONGEST_MATCH: usize = 48;
/// One byte occurs everywhere, and says nothing.
const SHORTEST_MATCH: usize = 2;

/// The last `length` bytes of the output also stand before `end` in one of the sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Repeat {
    pub source: usize,
    pub end: usize,
    pub length: usize,
}

impl Repeat {
    /// The longest repeat of the end of `output` that something follows. Of equals, the last.
    pub fn find(sources: [&[u8]; 2], output: &[u8]) -> Option<Self> {
        let wanted = &output[output.len().saturating_sub(LONGEST_MATCH)..];
        let end_of = |length| Some(&wanted[wanted.len().checked_sub(length)?..]);
        let mut best: Option<Self> = None;
        for (source, text) in sources.into_iter().enumerate().rev() {
            let text = &text[..text.len().saturating_sub(1)];
            // Each search is for a longer repeat than the best, and goes on where the last one
            // ended. So a text that is full of short repeats is still read only once.
            let mut from: usize = 0;
            while let Some(needle) = end_of(best.map_or(SHORTEST_MATCH, |it| it.length + 1))
                && let start = from.saturating_sub(needle.len())
                && let Some(offset) = memmem::find(&text[start..], needle)
            {
                from = start + offset + needle.len();
                let pairs = text[..from].iter().rev().zip(wanted.iter().rev());
                let length = pairs.take_while(|(a, b)| a == b).count();
                best = Some(Self { source, end: from, length });
            }
        }
        let first = best?;
        let (text, start) = (sources[first.source], first.end - first.length);
        let last = memmem::rfind(&text[start..text.len() - 1], end_of(first.length)?)?;
        Some(Self { end: first.end + last, ..first })
    }

    /// The same repeat once the output has had `text`, if its source goes on so. No other can have
    /// become longer, so a draft that copies a passage searches for it once.
    pub fn after(self, sources: [&[u8]; 2], text: &[u8]) -> Option<Self> {
        let rest = sources[self.source][self.end..].strip_prefix(text)?;
        let length = (self.length + text.len()).min(LONGEST_MATCH);
        (!rest.is_empty()).then_some(Self { end: self.end + text.len(), length, ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_comparing_every_place(sources: [&[u8]; 2], output: &[u8]) -> Option<Repeat> {
        let places = (0..2).flat_map(|it| (0..sources[it].len()).map(move |end| (it, end)));
        let repeats = places.map(|(source, end)| {
            let pairs = sources[source][..end].iter().rev().zip(output.iter().rev());
            let length = pairs.take(LONGEST_MATCH).take_while(|(a, b)| a == b).count();
            Repeat { source, end, length }
        });
        repeats.filter(|it| it.length >= SHORTEST_MATCH).max_by_key(|it| it.length)
    }

    #[test]
    fn the_last_of_the_longest_repeats_is_found() {
        let mut seed = 1u32;
        let mut text = |length, rarity| {
            Vec::from_iter((0..length).map(|at: usize| {
                seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                if (seed >> 16).is_multiple_of(rarity) { b'1' } else { b"0,"[at % 2] }
            }))
        };
        for (rarity, length) in [2, 9, 60].into_iter().flat_map(|it| (0..120).map(move |n| (it, n)))
        {
            let (context, output) = (text(3 * length, rarity), text(length, rarity));
            let sources = [&context[..], &output[..]];
            assert_eq!(Repeat::find(sources, &output), by_comparing_every_place(sources, &output));
        }
    }
}
