//! The spans of some source texts that start and end at *borders*, found through a suffix array.
//!
//! The suffixes that start at a border are sorted. Those that start with the text read so far are
//! then neighbours, so a state is just a range of them, and the index is built once however many
//! terminals use it.

use std::hash::{Hash, Hasher};

use super::{ByteSet, GraphState, Regex, Window};

/// Stands after each source. UTF-8 never has this byte, so no span crosses it.
const END: u8 = 0xff;

/// A place at which a span may start or end. Its distances are from the start of the first source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Border {
    bytes: u32,
    characters: u32,
    /// In the bytes of a quoted string, with escapes.
    spelled: u32,
    source: u32,
}

#[derive(Debug)]
pub struct Spans {
    text: Vec<u8>,
    borders: Vec<Border>,
    /// For each count of characters, the first border that is at least so far.
    border_from: Vec<u32>,
    /// The offset and the index of each border, in the order of the texts that start there.
    suffixes: Vec<(u32, u32)>,
    /// The most characters between two borders.
    pub(super) longest_chunk: u32,
    /// Each character of the sources, once.
    pub(super) characters: Vec<char>,
}

/// A text that starts some span, as the suffixes that start with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cursor {
    low: u32,
    high: u32,
    bytes: u32,
    /// A character counts from its first byte on.
    pub characters: u32,
    spelled: u32,
}

/// What is left of a span after a [`Cursor`].
#[derive(Clone, Copy)]
pub struct Rest {
    pub characters: u32,
    /// In a quoted string, it takes at most this many bytes.
    pub spelled: u32,
}

/// The most bytes that `byte` takes in a string, between either kind of quote.
fn spelled(byte: u8) -> u32 {
    match byte {
        b'"' | b'\'' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        0..0x20 => 6,
        _ => 1,
    }
}

impl Spans {
    /// Each source is given as its chunks, between which the borders lie.
    pub(crate) fn new<'a>(
        sources: impl IntoIterator<Item = impl IntoIterator<Item = &'a str>>,
    ) -> Self {
        let (mut text, mut borders, mut border_from) = (Vec::new(), Vec::new(), Vec::new());
        let (mut longest_chunk, mut spelled_so_far) = (0, 0u32);
        let mut is_used = fixedbitset::FixedBitSet::new();
        for (source, chunks) in (0..).zip(sources) {
            let chunks = chunks.into_iter().filter(|chunk| !chunk.is_empty());
            for chunk in [""].into_iter().chain(chunks) {
                let before = border_from.len();
                for c in chunk.chars() {
                    is_used.grow_and_insert(c as usize);
                    border_from.push(borders.len() as u32);
                }
                longest_chunk = longest_chunk.max((border_from.len() - before) as u32);
                // The first border of a source is one place on from the last of the one before.
                border_from.extend(chunk.is_empty().then_some(borders.len() as u32));
                text.extend(chunk.bytes());
                spelled_so_far = chunk.bytes().map(spelled).fold(spelled_so_far, u32::wrapping_add);
                let (bytes, characters) = (text.len() as u32, border_from.len() as u32 - 1);
                borders.push(Border { bytes, characters, spelled: spelled_so_far, source });
            }
            text.push(END);
        }
        let mut border_at = vec![u32::MAX; text.len()];
        (0..).zip(&borders).for_each(|(index, border)| border_at[border.bytes as usize] = index);
        let mut order = vec![0; text.len()];
        divsufsort::sort_in_place(&text, &mut order);
        let suffixes = order.into_iter().map(|at| (at as u32, border_at[at as usize]));
        let suffixes = suffixes.filter(|suffix| suffix.1 != u32::MAX).collect();
        let characters = is_used.ones().filter_map(|code| char::from_u32(code as u32)).collect();
        Self { text, borders, border_from, suffixes, longest_chunk, characters }
    }

    /// The chunks of each source.
    pub fn sources(&self) -> impl Iterator<Item = impl Iterator<Item = &str>> {
        self.borders.chunk_by(|one, next| one.source == next.source).map(|borders| {
            borders.windows(2).map(|pair| {
                let chunk = &self.text[pair[0].bytes as usize..pair[1].bytes as usize];
                std::str::from_utf8(chunk).expect("it was given as a string")
            })
        })
    }

    /// The spans that lie within chunks of which `is_kept` holds.
    pub(crate) fn filtered(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        let sources = Vec::from_iter(self.sources().map(Vec::from_iter));
        let runs = sources.iter().flat_map(|chunks| chunks.split(|chunk| !is_kept(chunk)));
        Self::new(runs.map(|chunks| chunks.iter().copied()))
    }

    /// The same spans with no index: an automaton with a state for each border.
    pub fn to_graph(&self) -> Regex {
        let border = GraphState { accepting: true, edges: Vec::new() };
        let mut graph = vec![border.clone()];
        for chunks in self.sources() {
            for (index, chunk) in chunks.enumerate() {
                let (edge, last) = ((Regex::literal(chunk), graph.len() as u32), graph.len() - 1);
                graph[last].edges.extend((index > 0).then(|| edge.clone()));
                graph[0].edges.push(edge);
                graph.push(border.clone());
            }
        }
        Regex::graph(graph)
    }

    /// The bytes of all sources.
    pub(crate) fn len(&self) -> usize {
        self.text.len()
    }

    /// The most that one character adds to [`Rest::spelled`].
    pub(super) fn widest(&self) -> u32 {
        let width = |&c: &char| if c.is_ascii() { spelled(c as u8) } else { c.len_utf8() as u32 };
        // Past ASCII, the last character is the widest.
        let ascii = self.characters.iter().take_while(|c| c.is_ascii());
        ascii.chain(self.characters.last()).map(width).max().unwrap_or(1)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.text.len()
            + size_of_val(&self.borders[..])
            + size_of_val(&self.border_from[..])
            + size_of_val(&self.suffixes[..])
    }

    /// The cursor of the empty text.
    pub(super) fn start(&self) -> Cursor {
        Cursor { low: 0, high: self.suffixes.len() as u32, bytes: 0, characters: 0, spelled: 0 }
    }

    #[inline]
    fn occurrences(&self, cursor: Cursor) -> &[(u32, u32)] {
        &self.suffixes[cursor.low as usize..cursor.high as usize]
    }

    #[inline]
    fn byte_after(&self, cursor: Cursor, suffix: &(u32, u32)) -> u8 {
        self.text[(suffix.0 + cursor.bytes) as usize]
    }

    /// Each byte that can come next, in order, and the cursor after it.
    #[inline]
    pub fn branches(&self, mut cursor: Cursor) -> impl Iterator<Item = (u8, Cursor)> {
        std::iter::from_fn(move || {
            let (left, next) = (self.occurrences(cursor), |it| self.byte_after(cursor, it));
            let byte = left.first().map(next).filter(|&byte| byte != END)?;
            let count = match left.last().map(next) == Some(byte) {
                true => left.len(),
                false => left.partition_point(|it| self.byte_after(cursor, it) == byte),
            };
            let branch = Cursor { high: cursor.low + count as u32, ..cursor.past(byte) };
            cursor.low = branch.high;
            Some((byte, branch))
        })
    }

    /// The cursor after `c`, if some span goes on with that.
    pub(super) fn after(&self, cursor: Cursor, c: char) -> Option<Cursor> {
        c.encode_utf8(&mut [0; 4]).bytes().try_fold(cursor, |cursor, byte| {
            let all = self.occurrences(cursor);
            let [low, high] = [byte, byte + 1].map(|bound| {
                cursor.low + all.partition_point(|it| self.byte_after(cursor, it) < bound) as u32
            });
            (low < high).then_some(Cursor { low, high, ..cursor.past(byte) })
        })
    }

    /// The characters that can come next, in order, for a cursor between two characters.
    pub(super) fn next_characters(&self, cursor: Cursor) -> Vec<char> {
        let mut characters = Vec::from_iter(self.occurrences(cursor).iter().filter_map(|suffix| {
            let rest = &self.text[(suffix.0 + cursor.bytes) as usize..];
            rest[..rest.len().min(4)].utf8_chunks().next()?.valid().chars().next()
        }));
        characters.dedup();
        characters
    }

    pub(super) fn first_bytes(&self, cursor: Cursor) -> ByteSet {
        self.branches(cursor).map(|branch| branch.0).collect()
    }

    /// For each occurrence of the cursor's text, its shortest rest with a length in `window`.
    #[inline]
    pub fn rests(&self, cursor: Cursor, window: Window) -> impl Iterator<Item = Rest> {
        self.occurrences(cursor).iter().filter_map(move |&(_, start)| {
            let start = self.borders[start as usize];
            let here = start.characters + cursor.characters;
            let end = self.border_from.get(here.saturating_add(window.min) as usize)?;
            let end = self.borders[*end as usize];
            let characters = end.characters - here;
            let spelled = end.spelled.wrapping_sub(start.spelled).wrapping_sub(cursor.spelled);
            (end.source == start.source && characters <= window.max)
                .then_some(Rest { characters, spelled })
        })
    }
}

impl Cursor {
    /// The same suffixes, one byte further on.
    #[inline]
    fn past(self, byte: u8) -> Self {
        let starts_character = !(0x80..0xc0).contains(&byte);
        Self {
            bytes: self.bytes + 1,
            characters: self.characters + u32::from(starts_character),
            spelled: self.spelled + spelled(byte),
            ..self
        }
    }

    /// How often its text occurs.
    pub fn count(self) -> usize {
        (self.high - self.low) as usize
    }
}

/// The rest follows from the text and its borders.
impl PartialEq for Spans {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.borders == other.borders
    }
}

impl Eq for Spans {}

impl Hash for Spans {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.text, self.borders.len()).hash(hasher);
    }
}
