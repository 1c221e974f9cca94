//! The cheapest way from each node to the end of its part of a frame, in tokens.

use maskwright_grammar::work::deeper;
use rustc_hash::FxHashMap;

use super::Pricing;
use super::spelling::tokenize;
use crate::Result;
use crate::parser::{Excluded, Parser, Register};
use crate::program::{ListId, Node, NodeId};

pub(super) const ENDLESS: u64 = u64::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) struct Route {
    /// To the first node whose way on depends on the register or the stack.
    pub cost: u64,
    /// That node.
    pub end: NodeId,
    /// The branch or word to take.
    pub choice: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Costs {
    routes: Vec<Route>,
    pub(super) literals: Vec<u64>,
    /// A short text of each terminal, and its tokens.
    pub(super) terminals: Vec<(Vec<u8>, u64)>,
    longest_keys: Vec<u64>,
    /// For each class of distinct undeclared keys, by its node: enough short keys for its list's minimum.
    pub(super) spare_keys: FxHashMap<NodeId, Vec<Vec<u8>>>,
    /// Every byte, those that repeat within the longest tokens first.
    pub(super) preferred_bytes: Vec<u8>,
}

impl Costs {
    pub fn new(parser: &mut Parser) -> Result<Self> {
        let (program, vocabulary) = (parser.program, parser.vocabulary);
        let tokens = |bytes: &[u8]| tokenize(vocabulary, bytes).len() as u64;
        let run =
            |byte: u8| vocabulary.trie().prefixes(&[byte; 64]).last().map_or(0, |entry| entry.len);
        let mut preferred_bytes = Vec::from_iter(0..=u8::MAX);
        preferred_bytes.sort_by_cached_key(|&byte| {
            (std::cmp::Reverse(run(byte)), !byte.is_ascii_alphanumeric())
        });
        let longest_key = |literals: &[_]| {
            literals.iter().map(|literal| program.bytes_of(literal).len() as u64).max().unwrap_or(0)
        };
        let mut costs = Self {
            routes: vec![
                Route { cost: ENDLESS, end: NodeId::NOWHERE, choice: 0 };
                program.nodes.len()
            ],
            literals: program
                .literals
                .iter()
                .map(|literal| tokens(program.bytes_of(literal)))
                .collect(),
            terminals: Vec::new(),
            spare_keys: FxHashMap::default(),
            longest_keys: program
                .lists
                .iter()
                .map(|list| longest_key(&program.literals[list.literals.range()]))
                .collect(),
            preferred_bytes,
        };
        for terminal in &program.terminals {
            let start = terminal.automaton.start();
            let mut bytes = Vec::new();
            if terminal.automaton.fits(start, terminal.window)? {
                bytes = Pricing::new(parser, &costs).finish_text(
                    terminal,
                    start,
                    terminal.window,
                    Excluded::NOTHING,
                )?;
            }
            let cost = tokens(&bytes);
            costs.terminals.push((bytes, cost));
        }
        for list in program.lists.iter().filter(|list| list.distinct) {
            for other in &list.others {
                let keys = Pricing::new(parser, &costs).spare_keys(list, other)?;
                costs.spare_keys.insert(other.node, keys);
            }
        }
        // Depth-first order settles all but cycles in one sweep.
        loop {
            let (mut visited, mut improved) = (vec![false; program.nodes.len()], false);
            for node in 0..program.nodes.len() {
                costs.improve(parser, NodeId(node as u32), &mut visited, &mut improved)?;
            }
            if !improved {
                return Ok(costs);
            }
        }
    }

    #[inline]
    pub(super) fn route(&self, node: NodeId) -> Route {
        self.routes[node.0 as usize]
    }

    pub(super) fn longest_key(&self, list: ListId) -> u64 {
        self.longest_keys[list.0 as usize]
    }

    /// A route changes only for a cheaper one, so following the choices never goes round.
    fn improve(
        &mut self,
        parser: &mut Parser,
        id: NodeId,
        visited: &mut [bool],
        improved: &mut bool,
    ) -> Result<Route> {
        if std::mem::replace(&mut visited[id.0 as usize], true) {
            return Ok(self.route(id));
        }
        parser.fuel.spend(1)?;
        let program = parser.program;
        let mut visit = |costs: &mut Self, parser: &mut Parser, node| {
            deeper(|| costs.improve(parser, node, visited, improved))
        };
        let mut best = self.route(id);
        let mut offer = |route: Route, cost: u64, choice: usize| {
            if route.cost.saturating_add(cost) < best.cost {
                best = Route { cost: route.cost + cost, end: route.end, choice: choice as u32 };
            }
        };
        let here = Route { cost: 0, end: id, choice: 0 };
        match program[id] {
            Node::Literals(literals) => {
                for index in literals.range() {
                    offer(
                        visit(self, parser, program.literals[index].next)?,
                        self.literals[index],
                        index,
                    );
                }
            }
            Node::Fork(branches) => {
                for (index, &branch) in program.branches(branches).iter().enumerate() {
                    offer(visit(self, parser, branch)?, 0, index);
                }
            }
            Node::Terminal { terminal, next } => {
                offer(visit(self, parser, next)?, self.terminals[terminal.0 as usize].1, 0)
            }
            Node::Token { next, .. } => offer(visit(self, parser, next)?, 1, 0),
            Node::Mark { next, .. } => offer(visit(self, parser, next)?, 0, 0),
            Node::Call { entry, next } => {
                visit(self, parser, entry)?;
                let after = visit(self, parser, next)?;
                offer(
                    after,
                    Pricing::new(parser, self).finish_frame(entry, Register::FRESH, &mut None)?,
                    0,
                );
            }
            Node::Count { body, .. } => {
                visit(self, parser, body)?;
                offer(here, 0, 0);
            }
            Node::Gap(list) => {
                // Its members lead back here, so it must be settled before they are visited.
                self.routes[id.0 as usize] = here;
                let list = &program[list];
                let values =
                    program.literals[list.literals.range()].iter().map(|literal| literal.next);
                for node in values
                    .chain(list.others.iter().map(|other| other.value))
                    .chain([list.separator])
                {
                    visit(self, parser, node)?;
                }
                offer(here, 0, 0);
            }
            Node::End
            | Node::Return
            | Node::Tally(_)
            | Node::Key(_)
            | Node::Declared(_)
            | Node::Other { .. } => offer(here, 0, 0),
        }
        *improved |= best.cost < self.route(id).cost;
        self.routes[id.0 as usize] = best;
        Ok(best)
    }
}
