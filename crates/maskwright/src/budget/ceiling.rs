//! One number that bounds the completion after any token, wherever in the grammar it ends.
//!
//! A completion is the sum over the stack's frames of what each still owes. So the bound is the
//! longest path through the graph of calls, each weighing the most that its caller can owe. Recursion
//! cuts a path into pieces that each end in a call back to a frame above. A token can add only so
//! many of those as it has bytes that start one, such as JSON's opening brackets.

use maskwright_grammar::regular::ByteSet;
use maskwright_grammar::work::deeper;
use rustc_hash::{FxHashMap, FxHashSet};

use super::prices::Unit;
use super::{ENDLESS, Pricing};
use crate::Result;
use crate::parser::{Arena, FrameId, Item, KeySet, NONE, Register};
use crate::program::{List, Node, NodeId, Program, Span, TerminalId};
use crate::vocabulary::Trie;

/// The parts of an output that make its completion longer than the grammar alone can tell.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub frames: u32,
    /// The bytes of the longest key that must not come again. The next may have to be longer.
    pub key_bytes: u32,
}

impl Load {
    /// What `items` really carry.
    pub fn of(arena: &Arena, items: &[Item]) -> Self {
        let mut open = Vec::from_iter(items.iter().map(|item| (item.register, item.stack)));
        let (mut frames, mut keys) = (FxHashSet::<FrameId>::default(), Vec::new());
        let mut sets = FxHashSet::<KeySet>::default();
        while let Some((register, stack)) = open.pop() {
            let set = arena.record(register).map(|record| record.undeclared);
            keys.extend(set.filter(|&set| sets.insert(set)).map(|set| (set, 0)));
            if stack.0 != NONE && frames.insert(stack) {
                let edges = arena.edges_of(stack).map(|edge| arena.edges[edge]);
                open.extend(edges.map(|edge| (edge.register, edge.stack)));
            }
        }
        // An item in a key has read `depth` bytes of it.
        let mut key_bytes = items.iter().map(|item| item.depth).max().unwrap_or(0);
        while let Some((set, len)) = keys.pop() {
            key_bytes = key_bytes.max(len);
            let new = arena.branches(set).filter(|branch| sets.insert(branch.1));
            keys.extend(new.map(|branch| (branch.1, len + 1)));
        }
        Self { frames: frames.len() as u32, key_bytes }
    }

    /// All that the output has ever carried, less `shed`. This takes no time.
    #[inline]
    pub fn at_most(arena: &Arena, shed: Self) -> Self {
        let frames = arena.edges.len() - shed.frames;
        Self { frames, key_bytes: arena.output.len() - shed.key_bytes }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Ceiling {
    fixed: u64,
    per_frame: u64,
    per_key_byte: u64,
}

impl Ceiling {
    #[inline]
    pub fn under(&self, load: Load) -> u64 {
        let frames = self.per_frame.saturating_mul(load.frames.into());
        let keys = self.per_key_byte * u64::from(load.key_bytes);
        self.fixed.saturating_add(frames).saturating_add(keys)
    }
}

/// The most that a frame and those above it can owe.
#[derive(Clone, Copy, Default)]
struct Height {
    whole: u64,
    /// The same, for the stacks that end in a call back to a frame that is still being measured, and
    /// the earliest such frame, as an index into [`Heights::open`].
    to_recursion: Option<(u64, usize)>,
}

/// Frames that can call each other are finished together, as in Tarjan's algorithm.
#[derive(Default)]
struct Heights {
    /// By a frame's entry. While the frame is being measured, a call of it ends a piece.
    frames: FxHashMap<NodeId, Height>,
    /// The entries whose group is unfinished, each with whether a piece has ended in a call of it.
    open: Vec<(NodeId, bool)>,
    /// For each such entry of a finished group, the dearest piece that starts there.
    pieces: Vec<(NodeId, u64)>,
    /// For each node, the entry from which it was first reached, or [`NodeId::NOWHERE`].
    owners: Vec<NodeId>,
    /// By the end of a route.
    owed: FxHashMap<NodeId, u64>,
    terminals: FxHashMap<TerminalId, u64>,
}

impl Heights {
    /// Finishes the frames from the open one `first` on. A stack that takes no piece among them but its
    /// first and its last is paid for by the height of its caller.
    fn finish_group(&mut self, first: usize) {
        let (group, mut last_piece) = (self.open.split_off(first), 0);
        for &(entry, _) in group.iter().filter(|(_, is_called_back)| *is_called_back) {
            let Height { whole, to_recursion } = self.frames[&entry];
            last_piece = whole.max(last_piece);
            self.pieces.extend(to_recursion.map(|(piece, _)| (entry, piece)));
        }
        for (entry, _) in group {
            let Height { whole, to_recursion } = self.frames[&entry];
            let around = to_recursion.map_or(0, |(piece, _)| piece.saturating_add(last_piece));
            self.frames.insert(entry, Height { whole: whole.max(around), to_recursion: None });
        }
    }
}

impl Height {
    /// Adds the stacks in which the frame `owes` this much below `callee`.
    fn add_call(&mut self, callee: Self, owes: u64) {
        self.whole = self.whole.max(callee.whole.saturating_add(owes));
        if let Some((piece, earliest)) = callee.to_recursion {
            let known = self.to_recursion.get_or_insert((0, earliest));
            *known = (piece.saturating_add(owes).max(known.0), earliest.min(known.1));
        }
    }
}

/// Holds the first byte of each text from `entry` within which another frame may open.
fn nesting_bytes(program: &Program, entry: NodeId) -> ByteSet {
    let options = match program[entry] {
        Node::Fork(branches) => program.branches(branches),
        _ => std::slice::from_ref(&entry),
    };
    let may_nest = |&&node: &&NodeId| {
        let mut goes_on = !matches!(program[node], Node::Terminal { .. } | Node::Literals(_));
        program.successors(node, |next| goes_on |= next != NodeId::RETURN);
        goes_on
    };
    options.iter().filter(may_nest).fold(ByteSet::NONE, |all, &it| all | program.first_bytes(it))
}

impl Pricing<'_, '_> {
    pub(super) fn ceiling(&mut self) -> Result<Ceiling> {
        let program = self.parser.program;
        let mut heights =
            Heights { owners: vec![NodeId::NOWHERE; program.nodes.len()], ..Heights::default() };
        let root = self.height(program.start, &mut heights)?;
        let whole = root.whole.max(self.most_owed(program.start, &mut heights)?);
        let (vocabulary, mut new_pieces, mut per_frame) = (self.parser.vocabulary, 0u64, 0);
        // A loop of tail calls owes nothing, however often it goes round.
        for &(entry, piece) in heights.pieces.iter().filter(|(_, piece)| *piece > 0) {
            // Beside those that read a byte, a frame may open at each end of a named token.
            let times = 2 + u64::from(vocabulary.most_in_a_token(nesting_bytes(program, entry)));
            per_frame = piece.max(per_frame);
            new_pieces = new_pieces.saturating_add(piece.saturating_mul(times));
        }
        let longest_token = u64::from(vocabulary.trie().node(Trie::ROOT).height) + 1;
        let per_key_byte = u64::from(program.lists.iter().any(|list| list.distinct));
        let parts = [whole, new_pieces, per_key_byte * longest_token];
        let fixed = parts.into_iter().fold(0, u64::saturating_add);
        Ok(Ceiling { fixed, per_frame, per_key_byte })
    }

    fn height(&mut self, entry: NodeId, heights: &mut Heights) -> Result<Height> {
        if let Some(&known) = heights.frames.get(&entry) {
            if let Some((_, index)) = known.to_recursion {
                let (open, is_called_back) = &mut heights.open[index];
                *is_called_back |= *open == entry;
            }
            return Ok(known);
        }
        let index = heights.open.len();
        heights.open.push((entry, false));
        heights.frames.insert(entry, Height { whole: 0, to_recursion: Some((0, index)) });
        let (program, mut height, mut open) = (self.parser.program, Height::default(), vec![entry]);
        let mut shared = Vec::new();
        while let Some(node) = open.pop() {
            self.parser.fuel.spend(1)?;
            // The most that an item can have left of the node itself, and where it then goes on.
            let (within, next) = match program[node] {
                Node::Literals(literals) => (self.longest_literal(literals, heights)?, None),
                Node::Declared(list) => {
                    (self.longest_literal(program[list].literals, heights)?, None)
                }
                Node::Terminal { terminal, next } => (self.longest(terminal, heights)?, Some(next)),
                Node::Other { list, class } => {
                    let other = program[list].others[class as usize];
                    (self.longest_key(&program[list], other.key, heights)?, Some(other.value))
                }
                Node::Call { entry, next } => {
                    let callee = deeper(|| self.height(entry, heights))?;
                    height.add_call(callee, self.most_owed(next, heights)?);
                    (0, None)
                }
                _ => (0, Some(node)),
            };
            let after = next.map_or(Ok(0), |next| self.most_owed(next, heights))?;
            height.whole = height.whole.max(within.saturating_add(after));
            program.successors(node, |next| match &mut heights.owners[next.0 as usize] {
                // The end and the return belong to every frame, and lead nowhere.
                _ if next <= NodeId::NOWHERE || next == entry => {}
                owner @ &mut NodeId::NOWHERE => {
                    *owner = entry;
                    open.push(next)
                }
                owner => shared.extend((*owner != entry).then_some(next)),
            });
        }
        // Going on at another frame's node is like a tail call of it. So none is measured more than twice.
        for node in shared {
            height.add_call(deeper(|| self.height(node, heights))?, 0);
        }
        heights.frames.insert(entry, height);
        if height.to_recursion.is_none_or(|(_, earliest)| earliest >= index) {
            heights.finish_group(index);
        }
        Ok(heights.frames[&entry])
    }

    fn longest_literal(&mut self, literals: Span, heights: &mut Heights) -> Result<u64> {
        let program = self.parser.program;
        let usable =
            program.literals[literals.range()].iter().filter(|it| it.next != NodeId::NOWHERE);
        usable.into_iter().try_fold(0, |most, literal| {
            let len = program.bytes_of(literal).len() as u64;
            Ok(self.most_owed(literal.next, heights)?.saturating_add(len).max(most))
        })
    }

    fn longest(&mut self, id: TerminalId, heights: &mut Heights) -> Result<u64> {
        if let Some(&known) = heights.terminals.get(&id) {
            return Ok(known);
        }
        // Prices in bytes are for roomy budgets, which a closer look at a terminal would not pay for.
        let enough = if self.prices.unit == Unit::Bytes { 512 } else { 32 };
        let terminal = &self.parser.program[id];
        let longest = self.speller.longest_ending(terminal, terminal.window, enough)?;
        Ok(*heights.terminals.entry(id).or_insert(longest))
    }

    /// An undeclared key may have to outgrow the declared ones.
    fn longest_key(&mut self, list: &List, key: TerminalId, heights: &mut Heights) -> Result<u64> {
        Ok(self.longest(key, heights)?.saturating_add(self.longest_declared(list) + 1))
    }

    /// The most that a frame can owe on arriving at `node`, whatever its register.
    fn most_owed(&mut self, node: NodeId, heights: &mut Heights) -> Result<u64> {
        let (program, route) = (self.parser.program, self.prices.route(node));
        let owed = match program[route.end] {
            Node::Gap(list) | Node::Key(list) => match heights.owed.get(&route.end) {
                Some(&known) => known,
                None => {
                    let is_due = route.end == program[list].key;
                    let owed = self.most_members(&program[list], is_due, heights)?;
                    *heights.owed.entry(route.end).or_insert(owed)
                }
            },
            _ => self.finish_frame(route.end, Register::FRESH, &mut None)?,
        };
        Ok(route.cost.saturating_add(owed))
    }

    /// Every required member, and the dearest of all in each other place that must be filled. The
    /// first place never is: until a list has a member, the route into it pays for them all.
    fn most_members(&mut self, list: &List, is_due: bool, heights: &mut Heights) -> Result<u64> {
        let separator = Some(self.prices.route(list.separator).cost).filter(|&it| it < ENDLESS);
        let classes = list.required_classes.count_ones();
        let places = list.size.min.saturating_sub(list.required_keys.max(1)).max(classes);
        let places = places.max(is_due.into());
        let (mut required, mut dearest) = (0u64, 0);
        for key in list.keys.iter().filter(|key| key.required || places > 0) {
            let cost = self.declared_cost(key.literal);
            required = required.saturating_add(if key.required { cost } else { 0 });
            dearest = dearest.max(if cost < ENDLESS && !key.required { cost } else { 0 });
        }
        for other in list.others.iter().filter(|_| places > 0) {
            let mut key = self.longest_key(list, other.key, heights)?;
            if list.distinct && places > u32::from(is_due) {
                // Such a key may be owed when any number of others have been used up.
                let spare = self.spares(list, other, list.size.min)?.cost_after(list.size.min);
                key = if classes > 0 { ENDLESS } else { key.max(spare) };
            }
            dearest = dearest.max(key.saturating_add(self.prices.route(other.value).cost));
        }
        let separators =
            separator.unwrap_or(0).saturating_mul((list.required_keys + places).into());
        Ok(required
            .saturating_add(dearest.saturating_mul(places.into()))
            .saturating_add(separators))
    }
}
