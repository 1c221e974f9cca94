//! The cheapest way on from each node of a program, worked out once for all its matchers.

use maskwright_grammar::work::deeper;

use super::bounds::ending_at_most;
use super::ceiling::Ceiling;
use super::{ENDLESS, Estimates, Pricing};
use crate::Result;
use crate::parser::{Parser, Register};
use crate::program::{CompiledTerminal, Node, NodeId};
use crate::shared::Shared;

/// What prices are counted in. A byte is a token by itself, so both are bounds on tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    /// Needs no look at the vocabulary, and is enough to show that a roomy budget does not bind.
    Bytes,
    Tokens,
}

/// The cheapest way to the first node whose way on depends on the register or the stack.
#[derive(Clone, Copy, Debug)]
pub(super) struct Route {
    pub cost: u64,
    pub end: NodeId,
    /// The branch or the literal to take.
    pub choice: u32,
}

#[derive(Debug)]
pub(super) struct Prices {
    pub unit: Unit,
    routes: Vec<Route>,
    pub literals: Vec<u64>,
    pub ceiling: Ceiling,
}

impl Prices {
    pub fn new(
        parser: &mut Parser,
        shared: &Shared,
        estimates: &Estimates,
        unit: Unit,
    ) -> Result<Self> {
        let (program, speller) = (parser.program, estimates.speller(shared));
        parser.fuel.spend(program.literals.len())?;
        let literals = program.literals.iter().map(|it| match (unit, program.bytes_of(it)) {
            (Unit::Bytes, text) => text.len() as u64,
            (Unit::Tokens, text) if it.next != NodeId::NOWHERE => {
                speller.tokenize(text).count() as u64
            }
            (Unit::Tokens, _) => ENDLESS,
        });
        let unknown = Route { cost: ENDLESS, end: NodeId::NOWHERE, choice: 0 };
        let (routes, literals) = (vec![unknown; program.nodes.len()], literals.collect());
        let prices = Self { unit, routes, literals, ceiling: Ceiling::default() };
        let (visited, terminals) = (Vec::new(), vec![None; program.terminals.len()]);
        let mut sweep =
            Sweep { parser, shared, estimates, prices, terminals, visited, improved: true };
        // Depth-first order settles all but cycles in one sweep.
        while std::mem::take(&mut sweep.improved) {
            sweep.visited = vec![false; program.nodes.len()];
            (0..program.nodes.len() as u32).try_for_each(|id| sweep.visit(NodeId(id)).map(drop))?;
        }
        Ok(Self { ceiling: sweep.pricing().ceiling()?, ..sweep.prices })
    }

    #[inline]
    pub fn route(&self, node: NodeId) -> Route {
        self.routes[node.0 as usize]
    }
}

/// Relaxes the routes until none improves.
struct Sweep<'s, 'a> {
    parser: &'s mut Parser<'a>,
    shared: &'s Shared,
    estimates: &'s Estimates,
    prices: Prices,
    terminals: Vec<Option<u64>>,
    visited: Vec<bool>,
    improved: bool,
}

impl<'a> Sweep<'_, 'a> {
    fn pricing(&mut self) -> Pricing<'_, 'a> {
        Pricing::with_prices(self.parser, self.shared, self.estimates, &self.prices)
    }

    fn whole_terminal(&self, terminal: &CompiledTerminal) -> Result<u64> {
        let CompiledTerminal { automaton, start, window, .. } = terminal;
        let bytes = ending_at_most(automaton, *start, *window)?;
        if self.prices.unit == Unit::Bytes && bytes < ENDLESS {
            return Ok(bytes);
        }
        let ending = self.estimates.speller(self.shared).ending(automaton, *start, *window)?;
        Ok(ending.tokens.len() as u64)
    }

    /// A route changes only for a cheaper one, so following the choices never goes round.
    fn visit(&mut self, id: NodeId) -> Result<Route> {
        if std::mem::replace(&mut self.visited[id.0 as usize], true) {
            return Ok(self.prices.route(id));
        }
        self.parser.fuel.spend(1)?;
        let (program, mut best) = (self.parser.program, self.prices.route(id));
        let before = best.cost;
        let mut offer = |route: Route, cost: u64, choice: usize| {
            if route.cost.saturating_add(cost) < best.cost {
                best = Route { cost: route.cost + cost, end: route.end, choice: choice as u32 };
            }
        };
        deeper(|| -> Result<()> {
            match program[id] {
                Node::Literals(literals) => {
                    for index in literals.range() {
                        let after = self.visit(program.literals[index].next)?;
                        offer(after, self.prices.literals[index], index);
                    }
                }
                Node::Fork(branches) => {
                    for (index, &branch) in program.branches(branches).iter().enumerate() {
                        offer(self.visit(branch)?, 0, index);
                    }
                }
                Node::Terminal { terminal, next } => {
                    let known = self.terminals[terminal.0 as usize];
                    let cost = known.map_or_else(|| self.whole_terminal(&program[terminal]), Ok)?;
                    self.terminals[terminal.0 as usize] = Some(cost);
                    offer(self.visit(next)?, cost, 0)
                }
                Node::Token { next, .. } => offer(self.visit(next)?, 1, 0),
                Node::Mark { next, .. } => offer(self.visit(next)?, 0, 0),
                Node::Call { entry, next } => {
                    self.visit(entry)?;
                    let cost = self.pricing().finish_frame(entry, Register::FRESH, &mut None)?;
                    offer(self.visit(next)?, cost, 0);
                }
                // Every other node ends a route. A loop's body leads back to it, so it comes first.
                _ => {
                    self.prices.routes[id.0 as usize] = Route { cost: 0, end: id, choice: 0 };
                    offer(self.prices.route(id), 0, 0);
                    let mut visited = Ok(());
                    program.successors(id, |next| {
                        visited = std::mem::replace(&mut visited, Ok(()))
                            .and_then(|()| self.visit(next).map(drop))
                    });
                    visited?
                }
            }
            Ok(())
        })?;
        self.improved |= best.cost < before;
        self.prices.routes[id.0 as usize] = best;
        Ok(best)
    }
}
