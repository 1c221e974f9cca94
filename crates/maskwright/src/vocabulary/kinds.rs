//! A summary of the symbols below a node of a trie, in one word.

use std::sync::LazyLock;

use maskwright_grammar::regular::ByteSet;

/// Each symbol's kind. As a `match`, this would be a mispredicted branch for each node of a walk.
static BITS: [u8; 256] = {
    let (mut bits, mut symbol) = ([36; 256], 0);
    while symbol < 0x80 {
        bits[symbol as usize] = match symbol {
            b'!'..=b'/' => symbol - b'!',
            b':'..=b'@' => symbol - b':' + 15,
            b'['..=b'`' => symbol - b'[' + 22,
            b'{'..=b'~' => symbol - b'{' + 28,
            b'a'..=b'z' => 32,
            b'A'..=b'Z' => 33,
            b'0'..=b'9' => 34,
            b' ' => 35,
            _ => 37,
        };
        symbol += 1;
    }
    bits
};

/// A set of kinds of symbol. Each of ASCII's 32 punctuation marks is a kind, in the low half.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Kinds(pub u64);

impl Kinds {
    #[inline]
    pub fn of(symbol: u8) -> Self {
        Self(1 << BITS[usize::from(symbol)])
    }

    /// The punctuation marks among them.
    #[inline]
    pub fn marks(self) -> u32 {
        self.0 as u32
    }

    /// The first kind by itself, and its symbols.
    pub fn first(self) -> (Self, ByteSet) {
        static SYMBOLS: LazyLock<[ByteSet; 38]> = LazyLock::new(|| {
            std::array::from_fn(|bit| (0..=255).filter(|&it| Kinds::of(it).0 == 1 << bit).collect())
        });
        let bit = self.0.trailing_zeros();
        (Self(1 << bit), SYMBOLS[bit as usize])
    }
}
