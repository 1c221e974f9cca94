//! What may come next, a symbol at a time.

use maskwright_grammar::regular::ByteSet;

use super::Matcher;
use crate::parser::{Excluded, Item, Parser, Symbol};
use crate::program::Node;
use crate::{Error, Result, TokenId};

/// A longer forced text is cut here; the rest is forced once this much is accepted.
const MOST_FORCED_BYTES: usize = 1 << 16;

/// The symbols that may come next.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Continuations {
    /// Bytes of text.
    pub bytes: Vec<u8>,
    /// Tokens that the grammar names.
    pub tokens: Vec<TokenId>,
    /// Whether a stop token may come.
    pub may_stop: bool,
}

impl Continuations {
    pub(super) fn of(
        parser: &mut Parser,
        items: &[Item],
        required: Option<Symbol>,
    ) -> Result<Self> {
        let mut next = Self::default();
        match required {
            Some(Symbol::Byte(byte)) => next.bytes.push(byte),
            Some(Symbol::Token(token)) => next.tokens.push(token),
            None => next.collect(parser, items)?,
        }
        next.may_stop |= next.tokens.iter().any(|&token| parser.vocabulary.is_stop(token));
        Ok(next)
    }

    fn collect(&mut self, parser: &mut Parser, items: &[Item]) -> Result<()> {
        parser.expand(items)?;
        let mut bytes = ByteSet::NONE;
        for item in &parser.scratch.ready {
            let (mut untried, terminal) = (ByteSet::NONE, parser.terminal_of(item.node));
            match (parser.program[item.node], terminal) {
                (Node::End, _) => self.may_stop = true,
                (Node::Token { tokens, .. }, _) => {
                    self.tokens.extend(parser.program[tokens].iter())
                }
                (_, Some(terminal)) => untried = terminal.automaton.state(item.state).first,
                (_, None) => {
                    untried = parser.program.next_bytes(item.literals, item.depth, &ByteSet::ALL)
                }
            }
            let mut try_alike = |alike: ByteSet| -> Result<()> {
                if let Some(byte) = (alike & !bytes).first()
                    && parser.read(item, byte)?.is_some()
                {
                    bytes = bytes | alike;
                }
                Ok(())
            };
            // One byte speaks for its class, unless it could matter which key it spells.
            match terminal.filter(|it| it.is_endless || Excluded::of(item).is_nothing()) {
                Some(it) => it.automaton.classes_among(untried).try_for_each(try_alike)?,
                None => untried.iter().try_for_each(|it| try_alike(ByteSet::from_iter([it])))?,
            }
        }
        self.bytes.extend(bytes.iter());
        self.tokens.sort_unstable();
        self.tokens.dedup();
        Ok(())
    }
}

impl Matcher {
    /// The symbols that may come next, whatever the budget.
    pub(crate) fn continuations(&mut self) -> Result<Continuations, Error> {
        let required = self.required().next();
        Ok(self.speculate(|parser, items, _| Continuations::of(parser, items, required))?)
    }

    pub(super) fn may_stop(&mut self) -> Result<bool> {
        if let Some(symbol) = self.required().next() {
            return Ok(matches!(symbol, Symbol::Token(token) if self.vocabulary().is_stop(token)));
        }
        self.speculate(|parser, items, _| {
            parser.expand(items)?;
            Ok(parser.scratch.ready.iter().any(|item| match parser.program[item.node] {
                Node::Token { tokens, .. } => parser
                    .vocabulary
                    .stop_token_ids()
                    .iter()
                    .any(|&stop| parser.program[tokens].contains(stop)),
                node => matches!(node, Node::End),
            }))
        })
    }

    /// The bytes that every valid continuation starts with.
    pub fn forced_bytes(&mut self) -> Result<Vec<u8>, Error> {
        let required = Vec::from_iter(self.required());
        self.speculate(|parser, items, _| {
            let (mut items, mut forced) = (items.to_vec(), Vec::new());
            while forced.len() < MOST_FORCED_BYTES {
                let next = Continuations::of(parser, &items, required.get(forced.len()).copied())?;
                let ([byte], [], false) = (&next.bytes[..], &next.tokens[..], next.may_stop) else {
                    break;
                };
                parser.step(&mut items, *byte)?;
                forced.push(*byte);
            }
            Ok(forced)
        })
    }
}
