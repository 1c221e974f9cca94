//! A vocabulary as a plain list.

use std::fmt;

use maskwright::{TokenId, Vocabulary};

/// What an id stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Its bytes. If it has none, it is never allowed.
    Ordinary,
    /// Itself, where the grammar names it.
    Special,
    /// The end of the output.
    Stop,
}

/// Each id's kind, and its bytes or its name.
#[derive(Clone)]
pub struct Tokens {
    /// By id.
    pub entries: Vec<(Kind, Vec<u8>)>,
    /// The ids past the entries, as padded logits have.
    pub padding: usize,
}

impl Tokens {
    /// Every single byte under its own value, and then one stop token.
    pub fn bytes() -> Self {
        let bytes = (0..=u8::MAX).map(|byte| (Kind::Ordinary, vec![byte]));
        Self { entries: bytes.chain([(Kind::Stop, b"<stop>".into())]).collect(), padding: 0 }
    }

    /// The number of ids, padding included.
    pub fn size(&self) -> usize {
        self.entries.len() + self.padding
    }

    /// The ids of one kind.
    pub fn ids(&self, kind: Kind) -> impl Iterator<Item = u32> {
        (0..).zip(&self.entries).filter(move |(_, entry)| entry.0 == kind).map(|(id, _)| id)
    }

    /// The bytes that are tokens on their own.
    pub(crate) fn alphabet(&self) -> Vec<u8> {
        let has =
            |byte| self.entries.iter().any(|entry| entry.0 == Kind::Ordinary && entry.1 == [byte]);
        (0..=u8::MAX).filter(|&byte| has(byte)).collect()
    }

    /// The same vocabulary for the engine.
    pub fn vocabulary(&self) -> Vocabulary {
        let ids = |kind| self.ids(kind).map(TokenId).collect::<Vec<_>>();
        let bytes = self.entries.iter().map(|entry| entry.1.clone()).collect();
        Vocabulary::new(bytes, &ids(Kind::Stop), &ids(Kind::Special), Some(self.size()))
            .expect("the list has a stop token")
    }

    /// One id, for a failure's report.
    pub fn describe(&self, id: u32) -> String {
        match self.entries.get(id as usize) {
            Some((Kind::Ordinary, bytes)) => format!("{id}:'{}'", bytes.escape_ascii()),
            Some((kind, name)) => format!("{id}:{kind:?}({})", name.escape_ascii()),
            None => format!("{id}:padding"),
        }
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alphabet = self.alphabet();
        let missing: Vec<_> = (0..=u8::MAX).filter(|byte| !alphabet.contains(byte)).collect();
        write!(f, "{} ids, without the bytes '{}'", self.size(), missing.escape_ascii())
    }
}
