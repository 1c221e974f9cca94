//! Corrects an undeclared key's table, which knows nothing of the keys that are excluded.

use maskwright_grammar::regular::{StateId, Window};

use crate::parser::{Excluded, KeySet, Parser};
use crate::program::CompiledTerminal;
use crate::vocabulary::{Entry, Trie, TrieNode};
use crate::{Result, TokenId};

/// Finds the tokens on which the table may be wrong.
pub(super) struct Exclusion<'e, 'a> {
    pub parser: &'e Parser<'a>,
    pub trie: &'e Trie,
    pub terminal: &'e CompiledTerminal,
    /// Whether a token that merely stays on an excluded key matters, and not only one that ends it.
    pub exact: bool,
    pub context_dependent: &'e mut Vec<TokenId>,
}

impl Exclusion<'_, '_> {
    /// Walks the excluded keys and the trie in step, and lists the tokens that spell one.
    ///
    /// Returns a first byte that would end the key as an excluded one. The table is to leave it
    /// out, since it starts too many tokens to make them all context-dependent.
    pub fn find(
        &mut self,
        node: &TrieNode,
        state: StateId,
        excluded: Excluded,
    ) -> Result<Option<u8>> {
        let (parser, automaton) = (self.parser, &self.terminal.automaton);
        let mut without = None;
        // Unless all tokens matter, only those do that hold the quote which ends the key.
        let quote = automaton.spelling.quoting().map(|it| it.0).filter(|_| !self.exact);
        let mut open = smallvec::SmallVec::<[_; 8]>::from_elem(
            (node, excluded),
            usize::from(!excluded.is_nothing()),
        );
        while let Some((node, from)) = open.pop() {
            let children = &node.children;
            let mut bytes = parser.program.next_bytes(from.declared, from.depth, children);
            if from.earlier != KeySet::EMPTY {
                parser.arena.branches(from.earlier).for_each(|(byte, _)| bytes.insert(byte));
            }
            for byte in (bytes & *children).iter() {
                let Some(child) = node.child(byte).map(|id| self.trie.node(id)) else { continue };
                if quote.is_some_and(|quote| byte != quote && !child.may_hold(quote)) {
                    continue;
                }
                let next = parser.excluded_after(from, byte);
                if !parser.is_excluded(next) {
                    self.doubt(if self.exact { self.trie.at(child) } else { &[] });
                    open.push((child, next));
                } else if without.is_none()
                    && from.depth == excluded.depth
                    && automaton
                        .step(state, Window::ANY, byte)?
                        .is_none_or(|(state, _)| automaton.state(state).first.is_empty())
                {
                    without = Some(byte);
                } else {
                    self.doubt(self.trie.through(child));
                }
            }
        }
        Ok(without)
    }

    fn doubt(&mut self, entries: &[Entry]) {
        self.context_dependent.extend(entries.iter().map(|entry| entry.token));
    }
}
