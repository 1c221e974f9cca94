//! What GBNF and Lark share: [`Rules`] as they were written, and the pass that turns their regular
//! parts into terminals.
//!
//! People write `string ::= char string | ""`, but the engine keeps token tables only for
//! terminals, and follows everything else byte by byte. So, callees first, recursion at either end
//! of a rule becomes a loop (`loops`) or an automaton (`linear`), each part learns whether it is
//! regular (`facts`), and `emit` draws the borders of the terminals. Every step keeps the language.

mod check;
mod emit;
mod facts;
mod linear;
mod loops;
mod options;
mod order;
mod refusals;
mod rules;
mod scanner;

pub(crate) use options::RuleOptions;
pub(crate) use refusals::Refusals;
pub(crate) use rules::{Node, NodeId, RuleIndex, Rules, Trim};
pub(crate) use scanner::Scanner;

use rustc_hash::FxHashMap;

use crate::regular::Regex;
use crate::work::Meter;
use crate::{Grammar, Limits, Result};
use facts::Facts;

/// The state of the pass.
struct Fuser<'a> {
    rules: Rules<'a>,
    meter: Meter,
    /// For each rule, the calls to it from the rules that the root reaches.
    calls: Vec<u32>,
    /// The same, without a rule's calls to itself.
    outside_calls: Vec<u32>,
    /// For each rule that is known to be regular, the facts of a call to it.
    regular: Vec<Option<Facts>>,
    /// For each node, its facts once they are worked out: `Some(None)` if it is not regular.
    facts: Vec<Option<Option<Facts>>>,
    /// Nodes found not to be regular while the rules that they call could still become so.
    provisional: Vec<NodeId>,
}

impl Rules<'_> {
    /// The grammar of the rule `root`.
    pub fn into_grammar(self, root: RuleIndex, limits: &Limits) -> Result<Grammar> {
        let refusals = self.refusals.clone();
        refusals.conclude(self.check(root).and_then(|()| {
            let (mut fuser, components) = Fuser::new(self, root, limits);
            components.iter().try_for_each(|component| fuser.settle(component))?;
            fuser.emit(root)
        }))
    }

    /// The language of each of `nodes` that is regular without recursion. The rules come back with
    /// their calls to themselves turned into loops, and with no terminals joined.
    pub fn languages(
        self,
        root: RuleIndex,
        nodes: impl Iterator<Item = NodeId>,
        limits: &Limits,
    ) -> Result<(Self, FxHashMap<NodeId, Regex>)> {
        let (mut fuser, components) = Fuser::new(self, root, limits);
        for component in components {
            match component.cyclic {
                true => component.rules.iter().for_each(|&rule| fuser.rules.close_loops(rule)),
                false => fuser.learn(component.rules[0])?,
            }
        }
        let mut languages = FxHashMap::default();
        for node in nodes {
            languages.extend(fuser.facts(node)?.map(|facts| (node, facts.regex)));
        }
        Ok((fuser.rules, languages))
    }
}

impl<'a> Fuser<'a> {
    /// Also groups the rules that `root` reaches, callees first.
    fn new(rules: Rules<'a>, root: RuleIndex, limits: &Limits) -> (Self, Vec<order::Component>) {
        let count = rules.rules.len();
        let mut fuser = Self {
            rules,
            meter: Meter::normalization(limits),
            calls: vec![0; count],
            outside_calls: vec![0; count],
            regular: vec![None; count],
            facts: Vec::new(),
            provisional: Vec::new(),
        };
        fuser.calls[root.0] += 1;
        let components = order::components(&[root], |rule| {
            let callees = fuser.rules.callees(rule);
            for callee in &callees {
                fuser.calls[callee.0] += 1;
                fuser.outside_calls[callee.0] += u32::from(*callee != rule);
            }
            callees
        });
        (fuser, components)
    }

    /// Removes what recursion it can from rules that call each other, and learns which are regular.
    fn settle(&mut self, component: &order::Component) -> Result<()> {
        if !component.cyclic {
            return self.learn(component.rules[0]);
        }
        self.provisional.clear();
        if component.rules.len() > 1 {
            self.linearize(&component.rules)?;
        }
        for &rule in &component.rules {
            self.rules.close_loops(rule);
        }
        for node in self.provisional.drain(..) {
            self.facts[node.0] = None;
        }
        for part in order::components_among(&component.rules, |rule| self.rules.callees(rule)) {
            if !part.cyclic {
                self.learn(part.rules[0])?;
            }
        }
        Ok(())
    }
}
