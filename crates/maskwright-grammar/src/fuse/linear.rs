//! Turns rules that only call each other last, or only first, into finite automata.

use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::Lexeme;
use super::{Fuser, Node, NodeId, RuleIndex, Rules, order};
use crate::Result;
use crate::regular::{GraphState, Regex};
use crate::side::Side;
use crate::work::deeper;

/// Each way into and out of an automaton needs its own copy. This bounds their size together.
const MOST_COPIED: usize = 50_000;
/// The state in which a rule's text is complete.
const DONE: usize = 0;

/// Rules as states. Edges point towards the end at which the calls stand.
struct Machine {
    end: Side,
    states: FxHashMap<RuleIndex, usize>,
    state_count: usize,
    edges: Vec<(usize, Regex, usize)>,
    /// What is not regular: the rest of the text, and the state that it follows.
    exits: Vec<(usize, NodeId)>,
    /// Caller and callee, for each call that became an edge.
    calls: Vec<(RuleIndex, RuleIndex)>,
    /// Whether some edge takes a wide class one character at a time.
    stepwise: bool,
    /// Whether some edge holds a copy of a wide lexeme.
    copies_lexeme: bool,
}

impl Machine {
    fn new_state(&mut self) -> usize {
        self.state_count += 1;
        self.state_count - 1
    }

    /// The texts between `entry` and `exit`.
    fn language(&self, entry: usize, exit: usize) -> Regex {
        let orient = |from, to| if self.end == Side::End { (from, to) } else { (to, from) };
        let (first, last) = orient(entry, exit);
        let number = |state| match state {
            0 => first,
            _ if state == first => 0,
            _ => state,
        };
        let mut graph = vec![GraphState::default(); self.state_count];
        graph[number(last)].accepting = true;
        for (from, label, to) in &self.edges {
            let (from, to) = orient(*from, *to);
            graph[number(from)].edges.push((label.clone(), number(to) as u32));
        }
        Regex::graph(graph)
    }
}

impl Fuser<'_> {
    /// Rewrites the cycles of regular text among `rules`, which all reach each other.
    pub(super) fn linearize(&mut self, rules: &[RuleIndex]) -> Result<()> {
        let members: FxHashSet<_> = rules.iter().copied().collect();
        for end in [Side::End, Side::Start] {
            let mut callees = FxHashMap::<_, Vec<_>>::default();
            for (caller, callee) in self.machine(rules, end, &|rule| members.contains(&rule))?.calls
            {
                callees.entry(caller).or_default().push(callee);
            }
            for cycle in order::components(rules, |rule| callees.remove(&rule).unwrap_or_default())
            {
                if cycle.rules.len() > 1 {
                    self.replace_cycle(&cycle.rules, end)?;
                }
            }
        }
        Ok(())
    }

    fn replace_cycle(&mut self, rules: &[RuleIndex], end: Side) -> Result<()> {
        let members: FxHashSet<_> = rules.iter().copied().collect();
        let machine = self.machine(rules, end, &|rule| members.contains(&rule))?;
        if !machine.exits.is_empty() && !machine.stepwise {
            return Ok(());
        }
        // A rule that is only called by the machine's edges keeps its body, and is never reached.
        let mut inner_calls = FxHashMap::<_, u32>::default();
        machine.calls.iter().for_each(|call| *inner_calls.entry(call.1).or_default() += 1);
        let mut entries = rules.to_vec();
        entries.retain(|rule| inner_calls.get(rule) != Some(&self.calls[rule.0]));
        let mut exits = machine.exits.clone();
        let copies = entries.len() * (exits.len() + 1);
        let exit_weight: usize = exits.iter().map(|exit| self.rules.weight(exit.1)).sum();
        let copied = copies.saturating_mul(machine.edges.len()) + entries.len() * exit_weight;
        if copies > 1 && copied > MOST_COPIED {
            return Ok(());
        }
        self.meter.spend(copied)?;
        if machine.edges.iter().any(|edge| edge.2 == DONE) {
            exits.push((DONE, Rules::EMPTY));
        }
        for entry in entries {
            let mut options = Vec::new();
            for &(state, rest) in &exits {
                let text = self.rules.text(machine.language(machine.states[&entry], state));
                options.push(self.rules.sequence(end.join(&[text], rest)));
            }
            self.rules.rules[entry.0].body = self.rules.choice(options);
        }
        Ok(())
    }

    /// The whole grammar as one automaton in which each rule that is called last occurs once.
    pub(super) fn as_automaton(&mut self, root: RuleIndex) -> Result<Option<Regex>> {
        let machine = self.machine(&[root], Side::End, &|_| true)?;
        let worthwhile = machine.exits.is_empty() && !machine.copies_lexeme;
        Ok(worthwhile.then(|| machine.language(machine.states[&root], DONE)))
    }

    /// The machine of `rules`, and of the members that they call at `end`.
    fn machine(
        &mut self,
        rules: &[RuleIndex],
        end: Side,
        is_member: &dyn Fn(RuleIndex) -> bool,
    ) -> Result<Machine> {
        let mut machine = Machine {
            end,
            states: rules.iter().copied().zip(DONE + 1..).collect(),
            state_count: rules.len() + 1,
            edges: Vec::new(),
            exits: Vec::new(),
            calls: Vec::new(),
            stepwise: false,
            copies_lexeme: false,
        };
        let start = |(&rule, state)| (rule, state, self.rules.body(rule));
        let mut pending: Vec<_> = rules.iter().zip(DONE + 1..).map(start).collect();
        let mut known = FxHashMap::default();
        while let Some((rule, state, node)) = pending.pop() {
            self.meter.spend(1)?;
            let (label, next) = match self.rules[node].clone() {
                Node::Call(callee) if is_member(callee) => {
                    if !machine.states.contains_key(&callee) {
                        let first = machine.new_state();
                        machine.states.insert(callee, first);
                        pending.push((callee, first, self.rules.body(callee)));
                    }
                    machine.calls.push((rule, callee));
                    machine.edges.push((state, Regex::empty(), machine.states[&callee]));
                    continue;
                }
                _ if !self.rules.ends_in_call(node, end, is_member, &mut known) => (node, None),
                Node::Choice(options) => {
                    pending.extend(options.into_iter().map(|option| (rule, state, option)));
                    continue;
                }
                Node::Sequence(parts) => {
                    let (&outer, inner) = end.split(&parts).expect("a sequence has parts");
                    (self.rules.sequence(inner.iter().copied()), Some(outer))
                }
                optional => {
                    pending.push((rule, state, optional.operands()[0]));
                    (Rules::EMPTY, None)
                }
            };
            let Some(label) = self.facts(label)? else {
                machine.exits.push((state, node));
                continue;
            };
            let target = if next.is_some() { machine.new_state() } else { DONE };
            pending.extend(next.map(|next| (rule, target, next)));
            machine.stepwise |= label.stepwise;
            machine.copies_lexeme |= label.lexeme == Lexeme::Wide;
            machine.edges.push((state, label.regex, target));
        }
        Ok(machine)
    }
}

impl Rules<'_> {
    /// Whether some alternative of `node` has a call to a member at `end`.
    fn ends_in_call(
        &self,
        node: NodeId,
        end: Side,
        is_member: &dyn Fn(RuleIndex) -> bool,
        known: &mut FxHashMap<NodeId, bool>,
    ) -> bool {
        if let Some(&verdict) = known.get(&node) {
            return verdict;
        }
        let mut descend =
            |&node: &NodeId| deeper(|| self.ends_in_call(node, end, is_member, known));
        let verdict = match &self[node] {
            Node::Call(callee) => is_member(*callee),
            Node::Choice(options) => options.iter().any(descend),
            Node::Sequence(parts) => end.split(parts).is_some_and(|(outer, _)| descend(outer)),
            Node::Repeat { body, min: 0, max: Some(1) } => descend(body),
            _ => false,
        };
        *known.entry(node).or_insert(verdict)
    }

    /// The nodes that a pass over `node` visits.
    fn weight(&self, node: NodeId) -> usize {
        1 + deeper(|| self[node].operands().iter().map(|&part| self.weight(part)).sum::<usize>())
    }
}
