//! A grammar bound to a vocabulary: a pushdown automaton in which every path can be finished.

mod follow;
mod literals;
mod lower;
mod productivity;
mod resolve;

use std::ops::{Index, Range};
use std::sync::Arc;

use maskwright_grammar::regular::{ByteSet, StateId, Window};

pub(crate) use follow::Initials;
use follow::KnownInitials;
pub(crate) use resolve::Names;

use crate::tables::{Followers, SharedAutomaton};
use crate::vocabulary::{TokenId, TokenSet};

macro_rules! ids {
    ($($id:ident indexes $field:ident of $output:ty;)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub(crate) struct $id(pub u32);

        impl Index<$id> for Program {
            type Output = $output;

            #[inline]
            fn index(&self, id: $id) -> &$output {
                &self.$field[id.0 as usize]
            }
        }
    )*};
}

ids! {
    NodeId indexes nodes of Node;
    TerminalId indexes terminals of CompiledTerminal;
    TokensId indexes token_sets of TokenSet;
    ListId indexes lists of List;
}

impl NodeId {
    pub const END: Self = Self(0);
    pub const RETURN: Self = Self(1);
    pub const NOWHERE: Self = Self(2);
}

/// A range of one of the program's vectors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn of(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Node {
    /// The output is complete.
    End,
    /// Goes on at each caller of this frame.
    Return,
    /// Reads one of these literals, which are sorted, and goes on at its node.
    Literals(Span),
    /// Reads a text of a terminal.
    Terminal {
        terminal: TerminalId,
        next: NodeId,
    },
    /// Reads one whole token.
    Token {
        tokens: TokensId,
        next: NodeId,
    },
    /// Goes on at each of these branches.
    Fork(Span),
    /// Opens a frame with a register of its own. If `next` is the return, it pushes nothing.
    Call {
        entry: NodeId,
        next: NodeId,
    },
    Mark {
        label: u32,
        next: NodeId,
    },
    /// The entry of a frame whose register counts the times through `body`.
    Count {
        body: NodeId,
        times: Window,
    },
    /// The end of that body.
    Tally(NodeId),
    /// The entry of a frame whose register records a list's members, and the end of each member.
    Gap(ListId),
    /// Starts each key that may come next.
    Key(ListId),
    /// Reads a declared key.
    Declared(ListId),
    /// Reads an undeclared key of one class.
    Other {
        list: ListId,
        class: u32,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Literal {
    /// Each literal has a place of its own, so only copies of one literal have the same span.
    bytes: Span,
    /// [`NodeId::NOWHERE`] for a key that is only there to be excluded.
    pub next: NodeId,
    /// For a key, its index in the order of declaration.
    pub ordinal: u32,
}

#[derive(Debug)]
pub(crate) struct CompiledTerminal {
    pub automaton: Arc<SharedAutomaton>,
    /// The automaton's start, its first bytes, and whether the terminal may end there.
    pub start: StateId,
    pub first: ByteSet,
    pub may_be_empty: bool,
    /// Bounds on what the automaton counts.
    pub window: Window,
    /// Whether `window` counts tokens.
    pub counts_tokens: bool,
    /// What can come after it, in any of its uses.
    pub followers: Followers,
    /// Whether this is a quoted string that, until its closing quote, can go on in endlessly many ways.
    pub is_endless: bool,
}

/// See [`maskwright_grammar::ir::Members`].
#[derive(Debug)]
pub(crate) struct List {
    /// The declared keys, sorted.
    pub literals: Span,
    /// The declared keys, as declared.
    pub keys: Vec<Key>,
    pub others: Vec<Other>,
    /// The [`Node::Key`], and the separator that leads to it.
    pub key: NodeId,
    pub separator: NodeId,
    pub declared: NodeId,
    pub distinct: bool,
    pub any_member_order: bool,
    pub size: Window,
    pub required_keys: u32,
    /// Their ordinals.
    pub required: Vec<u32>,
    /// Of those, the ones that no later key may precede.
    pub in_order: Vec<u32>,
    /// A bit for each required class of `others`.
    pub required_classes: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    pub literal: u32,
    pub required: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Other {
    pub node: NodeId,
    pub key: TerminalId,
    pub value: NodeId,
    /// The class's bit in [`List::required_classes`], or zero.
    pub bit: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Program {
    /// [`NodeId::NOWHERE`] if the grammar has no output.
    pub start: NodeId,
    pub nodes: Vec<Node>,
    pub literals: Vec<Literal>,
    pub terminals: Vec<CompiledTerminal>,
    pub lists: Vec<List>,
    branches: Vec<NodeId>,
    bytes: Vec<u8>,
    token_sets: Vec<TokenSet>,
    /// The union of `token_sets`.
    named: TokenSet,
    /// The FIRST set of each node, found when first needed. Empty if they are not worth keeping.
    initials: Vec<KnownInitials>,
}

impl Program {
    #[inline]
    pub fn branches(&self, span: Span) -> &[NodeId] {
        &self.branches[span.range()]
    }

    #[inline]
    pub fn bytes_of(&self, literal: &Literal) -> &[u8] {
        &self.bytes[literal.bytes.range()]
    }

    /// Visits each node that may follow `node` in the same frame.
    pub fn successors(&self, node: NodeId, mut visit: impl FnMut(NodeId)) {
        let after = |span: Span| self.literals[span.range()].iter().map(|literal| literal.next);
        match self[node] {
            Node::End | Node::Return => {}
            Node::Literals(literals) => after(literals).for_each(visit),
            Node::Declared(list) => after(self[list].literals).for_each(visit),
            Node::Fork(branches) => self.branches(branches).iter().copied().for_each(visit),
            Node::Terminal { next, .. } | Node::Token { next, .. } => visit(next),
            Node::Call { next, .. } | Node::Mark { next, .. } | Node::Tally(next) => visit(next),
            Node::Count { body, .. } => [body, NodeId::RETURN].into_iter().for_each(visit),
            Node::Gap(list) => {
                [self[list].key, self[list].separator, NodeId::RETURN].into_iter().for_each(visit)
            }
            Node::Key(list) => {
                visit(self[list].declared);
                self[list].others.iter().for_each(|other| visit(other.node))
            }
            Node::Other { list, class } => visit(self[list].others[class as usize].value),
        }
    }

    /// Whether some terminal starts with a letter, as prose or a name does and nothing in JSON.
    pub fn has_prose(&self) -> bool {
        self.terminals.iter().any(|terminal| terminal.first.contains(b'e'))
    }

    /// Whether some node takes `token` by name.
    #[inline]
    pub fn names(&self, token: TokenId) -> bool {
        self.named.contains(token)
    }
}
