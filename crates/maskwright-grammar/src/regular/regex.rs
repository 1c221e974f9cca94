//! Regular expressions over Unicode scalar values, closed under intersection and complement.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub(crate) use regex_syntax::hir::ClassUnicode as CharClass;
use regex_syntax::hir::ClassUnicodeRange;
use rustc_hash::FxHasher;

use super::Spans;
use super::words::words;
use crate::work::deeper;

/// A set of texts. Cheap to clone and hash, and compared by content.
#[derive(Clone, Debug)]
pub struct Regex(Arc<Node>);

#[derive(Debug)]
struct Node {
    shape: Shape,
    hash: u64,
    size: u32,
}

/// The outermost operator of a [`Regex`].
#[derive(Debug, PartialEq, Eq)]
pub enum Shape {
    /// This text, which may be empty.
    Literal(Box<str>),
    /// One character of the class.
    Class(CharClass),
    Sequence(Vec<Regex>),
    /// Nothing at all if there is no option.
    Choice(Vec<Regex>),
    /// Never unrolled, so large bounds are free.
    Repeat {
        body: Regex,
        min: u32,
        max: Option<u32>,
    },
    Intersection(Vec<Regex>),
    /// Every text that the operand does not match.
    Complement(Regex),
    Graph(Graph),
    Spans(Arc<Spans>),
    /// Texts whose ASCII digits, read as one decimal number (0 if there are none), are a multiple
    /// of this non-zero modulus. Other characters are skipped. Only for UTF-8 spelling.
    Multiple(u64),
}

/// A nondeterministic automaton that starts in state 0, for languages whose expression would be
/// huge.
pub(crate) type Graph = Vec<GraphState>;

/// A state of a [`Graph`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GraphState {
    pub accepting: bool,
    /// A label and the index of a state. Labels may match the empty text.
    pub edges: Vec<(Regex, u32)>,
}

impl Shape {
    /// The direct operands.
    pub fn operands(&self) -> impl Iterator<Item = &Regex> {
        let (parts, states): (&[Regex], &[GraphState]) = match self {
            Self::Literal(_) | Self::Class(_) | Self::Spans(_) | Self::Multiple(_) => (&[], &[]),
            Self::Sequence(parts) | Self::Choice(parts) | Self::Intersection(parts) => (parts, &[]),
            Self::Repeat { body, .. } | Self::Complement(body) => (std::slice::from_ref(body), &[]),
            Self::Graph(states) => (&[], states),
        };
        parts.iter().chain(states.iter().flat_map(|state| state.edges.iter().map(|edge| &edge.0)))
    }
}

impl Regex {
    /// The steps that a parser is charged for a node. With what holds it, one takes about 200 bytes.
    pub(crate) const NODE_STEPS: usize = 4;

    fn new(shape: Shape) -> Self {
        let hasher = &mut FxHasher::default();
        std::mem::discriminant(&shape).hash(hasher);
        match &shape {
            Shape::Literal(text) => text.hash(hasher),
            Shape::Class(class) => {
                class.iter().for_each(|range| (range.start(), range.end()).hash(hasher))
            }
            Shape::Sequence(parts) | Shape::Choice(parts) | Shape::Intersection(parts) => {
                parts.hash(hasher)
            }
            Shape::Repeat { body, min, max } => (body, min, max).hash(hasher),
            Shape::Complement(body) => body.hash(hasher),
            Shape::Graph(graph) => graph.hash(hasher),
            Shape::Spans(spans) => spans.hash(hasher),
            Shape::Multiple(modulus) => modulus.hash(hasher),
        }
        let own = match &shape {
            Shape::Literal(text) => text.len() / 16,
            Shape::Spans(spans) => spans.len() / 16,
            Shape::Class(class) => class.ranges().len() / 4,
            _ => 0,
        };
        let size =
            shape.operands().fold(1 + own as u32, |size, part| size.saturating_add(part.0.size));
        Self(Arc::new(Node { shape, hash: hasher.finish(), size }))
    }

    pub fn shape(&self) -> &Shape {
        &self.0.shape
    }

    /// Roughly the number of nodes, counting a shared operand each time it is used.
    pub fn size(&self) -> usize {
        self.0.size as usize
    }

    /// Equal for clones of one expression. A memo keyed by it makes a traversal linear where
    /// operands are shared.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    /// Matches only the empty text.
    pub fn empty() -> Self {
        Self::literal("")
    }

    /// Matches nothing.
    pub(crate) fn nothing() -> Self {
        Self::new(Shape::Choice(Vec::new()))
    }

    pub fn any_char() -> Self {
        Self::ranges([('\0', char::MAX)])
    }

    /// Matches every text.
    pub fn any_text() -> Self {
        Self::any_char().star()
    }

    pub fn literal(text: &str) -> Self {
        Self::new(Shape::Literal(text.into()))
    }

    pub(crate) fn class(class: CharClass) -> Self {
        Self::new(Shape::Class(class))
    }

    /// One character from the inclusive ranges.
    pub fn ranges(ranges: impl IntoIterator<Item = (char, char)>) -> Self {
        Self::class(CharClass::new(
            ranges.into_iter().map(|(low, high)| ClassUnicodeRange::new(low, high)),
        ))
    }

    pub fn sequence(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(parts.into_iter().filter(|part| !part.is_empty_text()), Shape::Sequence)
            .unwrap_or_else(Self::empty)
    }

    pub fn choice(options: impl IntoIterator<Item = Self>) -> Self {
        Self::join(options, Shape::Choice).unwrap_or_else(Self::nothing)
    }

    pub fn intersection(parts: impl IntoIterator<Item = Self>) -> Self {
        let parts = parts.into_iter().filter(|part| !part.is_any_text());
        Self::join(parts, Shape::Intersection).unwrap_or_else(Self::any_text)
    }

    fn join(parts: impl IntoIterator<Item = Self>, shape: fn(Vec<Self>) -> Shape) -> Option<Self> {
        let mut parts: Vec<_> = parts.into_iter().collect();
        if parts.len() > 1 { Some(Self::new(shape(parts))) } else { parts.pop() }
    }

    pub fn complement(self) -> Self {
        match self.shape() {
            Shape::Complement(body) => body.clone(),
            _ => Self::new(Shape::Complement(self)),
        }
    }

    pub fn repeat(self, min: u32, max: Option<u32>) -> Self {
        match (min, max) {
            (_, Some(max)) if min > max => Self::nothing(),
            (_, Some(0)) => Self::empty(),
            (1, Some(1)) => self,
            _ => Self::new(Shape::Repeat { body: self, min, max }),
        }
    }

    pub fn optional(self) -> Self {
        self.repeat(0, Some(1))
    }

    pub fn star(self) -> Self {
        self.repeat(0, None)
    }

    pub fn plus(self) -> Self {
        self.repeat(1, None)
    }

    pub fn graph(graph: Graph) -> Self {
        if graph.is_empty() { Self::nothing() } else { Self::new(Shape::Graph(graph)) }
    }

    /// See [`Shape::Multiple`].
    pub fn multiple(modulus: u64) -> Self {
        if modulus <= 1 { Self::any_text() } else { Self::new(Shape::Multiple(modulus)) }
    }

    /// The texts that contain none of `needles`. Their order does not matter, so that equal sets
    /// share token tables.
    pub(crate) fn avoiding(needles: &[&str]) -> Self {
        if needles.is_empty() {
            return Self::any_text();
        }
        let mut needles = needles.to_vec();
        needles.sort_unstable();
        needles.dedup();
        let needle = Self::choice(needles.into_iter().map(Self::literal));
        Self::sequence([Self::any_text(), needle, Self::any_text()]).complement()
    }

    /// Any run of neighbouring `chunks`, the empty one too.
    pub(crate) fn substrings(chunks: &[&str]) -> Self {
        Self::new(Shape::Spans(Spans::new([chunks.iter().copied()]).into()))
    }

    /// The spans of any one of `sources` that start and end at word boundaries, the empty one too.
    /// This builds an index, which clones share.
    pub fn quotes(sources: &[&str]) -> Self {
        let sources = sources.iter().chain(sources.is_empty().then_some(&""));
        Self::new(Shape::Spans(Spans::new(sources.map(|source| words(source))).into()))
    }

    /// The parts of a sequence, or else this alone.
    pub(crate) fn parts(&self) -> &[Self] {
        if let Shape::Sequence(parts) = self.shape() { parts } else { std::slice::from_ref(self) }
    }

    /// Whether this is written as [`Regex::empty`] is.
    pub(crate) fn is_empty_text(&self) -> bool {
        matches!(self.shape(), Shape::Literal(text) if text.is_empty())
    }

    /// Whether this is written as [`Regex::nothing`] is. Other forms may match nothing too.
    pub(crate) fn is_nothing(&self) -> bool {
        matches!(self.shape(), Shape::Choice(options) if options.is_empty())
    }

    /// Whether this is written as [`Regex::any_text`] is. Other forms may match every text too.
    pub fn is_any_text(&self) -> bool {
        let Shape::Repeat { body, min: 0, max: None } = self.shape() else { return false };
        let all = [ClassUnicodeRange::new('\0', char::MAX)];
        matches!(body.shape(), Shape::Class(class) if class.ranges() == all)
    }
}

impl PartialEq for Regex {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.0.hash == other.0.hash && deeper(|| self.shape() == other.shape()))
    }
}

impl Eq for Regex {}

impl Hash for Regex {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.0.hash);
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if self.size > 32 {
            deeper(|| self.shape = Shape::Multiple(1));
        }
    }
}
