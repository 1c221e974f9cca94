//! Gives the parser the tokens that tables and literals cannot decide, or not cheaply.

use super::dfa::LazyDfa;
use super::search::Halt;
use super::{Mask, Position, Search, TokenOrigin, Trace};
use crate::Result;
use crate::fast_path::FastPath;
use crate::parser::Item;
use crate::vocabulary::{Entry, TokenId, sort_tokens};

/// Context-dependent tokens with up to this many bytes in all, as the keys of a JSON object have,
/// are read one by one. More are worth the states of a DFA.
const FEW_BYTES: usize = 48;
/// Up to this many are read at once with exact stacks. More are worth a first pass with shallow ones.
const FEW_TOKENS: usize = 32;
/// About the fuel that it takes to read one token, for telling whether a search is still quick.
const TOKEN_FUEL: usize = 16;

impl Search<'_, '_> {
    /// Reads the rest of each token at `position` after the seeds, if `with_shallow_stacks`. The
    /// tokens that remain undecided become context-dependent.
    pub(super) fn read_rest(
        &mut self,
        position: Position,
        with_shallow_stacks: bool,
    ) -> Result<(), Halt> {
        let source = self.mask.source(&self.shared.tables, position);
        let entries = source.trie.past(source.trie.node(source.node)).to_vec();
        self.check_effort(TOKEN_FUEL * entries.len())?;
        let Mask { tokens, context_dependent, .. } = &mut *self.mask;
        if !with_shallow_stacks {
            context_dependent.extend(entries.iter().map(|entry| entry.token));
            return Ok(self.parser.fuel.spend(entries.len())?);
        }
        let vocabulary = &self.shared.vocabulary;
        let rest = |it: Entry| (it.token, &vocabulary.suffix(it)[position.depth as usize..]);
        let dfa = self.shallow.get_or_insert_with(|| LazyDfa::shallow(self.parser));
        let before = context_dependent.len();
        let report = |token, after: Option<&[Item]>| match after {
            Some([]) => {}
            Some(_) => tokens.push(token),
            None => context_dependent.push(token),
        };
        dfa.read_all(self.parser, &self.scratch.seeds, entries.into_iter().map(rest), report)?;
        self.too_deep += context_dependent.len() - before;
        Ok(())
    }

    /// Whether shallow stacks may be tried. A trace needs the whole stack after each token.
    pub(super) fn take_shallow_stacks(&self) -> bool {
        self.trace.is_none() && self.shared.paths.take(FastPath::ShallowStacks)
    }

    /// Completes a mask that has context-dependent tokens.
    pub(super) fn finish(&mut self, items: &[Item]) -> Result<(), Halt> {
        let (shared, program) = (self.shared, self.parser.program);
        let are_many = self.mask.context_dependent.len() - self.too_deep
            > shared.paths.threshold(FEW_TOKENS, 4);
        self.check_effort(TOKEN_FUEL * self.mask.context_dependent.len())?;
        let Mask { context_dependent, named, .. } = &mut *self.mask;
        context_dependent.retain(|&token| !named.iter().any(|&set| program[set].contains(token)));
        sort_tokens(context_dependent, shared.vocabulary.bitmask_words());
        let mut open = context_dependent.clone();
        if let Some(trace) = &mut self.trace {
            trace.origins.retain(|it| !matches!(it, TokenOrigin::Token(token, _) if open.binary_search(token).is_ok()));
        }
        let bytes: usize = open.iter().map(|&token| shared.vocabulary.text(token).len()).sum();
        if bytes <= shared.paths.threshold(FEW_BYTES, 4) {
            return Ok(self.read_each(items, &open)?);
        }
        if are_many && self.take_shallow_stacks() {
            let dfa = self.shallow.take().unwrap_or_else(|| LazyDfa::shallow(self.parser));
            open = self.decide(dfa, items, &open)?;
        }
        // Exact states may not repeat, so it matters that tokens with a common prefix come together.
        open.sort_unstable_by_key(|&token| shared.vocabulary.bytes(token));
        let undecided = self.decide(LazyDfa::exact(self.parser), items, &open)?;
        debug_assert!(
            undecided.is_empty(),
            "with exact stacks and all its text, a token is decided"
        );
        Ok(())
    }

    fn read_each(&mut self, items: &[Item], open: &[TokenId]) -> Result<()> {
        let (output, after) = (self.parser.arena.output.len(), &mut self.scratch.seeds);
        for &token in open {
            items.clone_into(after);
            self.parser.read_bytes(after, self.shared.vocabulary.text(token))?;
            self.parser.arena.output.truncate(output);
            self.mask.settle(&mut self.trace, token, after);
        }
        self.parser.rely_on_whole_keys();
        Ok(())
    }

    /// Reads whole tokens after `items`, and returns those that `dfa` cannot decide.
    fn decide(
        &mut self,
        mut dfa: LazyDfa,
        items: &[Item],
        open: &[TokenId],
    ) -> Result<Vec<TokenId>> {
        let texts = open.iter().map(|&token| (token, self.shared.vocabulary.bytes(token)));
        let mut undecided = Vec::new();
        dfa.read_all(self.parser, items, texts, |token, after| match after {
            None => undecided.push(token),
            Some(after) => self.mask.settle(&mut self.trace, token, after),
        })?;
        Ok(undecided)
    }
}

impl Mask {
    /// Allows `token` if the parser has any items `after` it, and otherwise refuses it.
    fn settle(&mut self, trace: &mut Option<Trace>, token: TokenId, after: &[Item]) {
        let list = if after.is_empty() { &mut self.refused } else { &mut self.tokens };
        list.push(token);
        if let Some(trace) = trace {
            trace.origins.extend(after.iter().map(|&item| TokenOrigin::Token(token, item)));
        }
    }
}
