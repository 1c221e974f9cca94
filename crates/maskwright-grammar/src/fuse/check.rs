//! Finds the mistakes that only show once all rules are read.

use super::{Node, NodeId, RuleIndex, Rules, Trim, order};
use crate::regular::Shape;
use crate::{Cause, GrammarError, Result};

impl Rules<'_> {
    pub fn check(&self, root: RuleIndex) -> Result<()> {
        self.check_terminals()?;
        let finishes = self.finishing();
        if finishes[self.body(root).0] {
            return Ok(());
        }
        // Follows parts that cannot finish, until one matches nothing or a rule comes up again.
        let (mut culprit, mut node) = (root, self.body(root));
        let mut seen = vec![false; self.rules.len()];
        seen[root.0] = true;
        let cause = loop {
            match &self[node] {
                Node::Call(rule) => {
                    (culprit, node) = (*rule, self.body(*rule));
                    if std::mem::replace(&mut seen[rule.0], true) {
                        break "can never finish; give it an alternative that does not recurse";
                    }
                }
                parent => match parent.operands().iter().find(|operand| !finishes[operand.0]) {
                    Some(&operand) => node = operand,
                    None => break "has a part that matches nothing, such as an empty class",
                },
            }
        };
        let rule = &self.rules[culprit.0];
        let name = GrammarError::excerpt(rule.name);
        let message = format!("no text matches the grammar: rule `{name}` {cause}");
        Err(self.locate(GrammarError::invalid(message).because(Cause::NoText), rule.at))
    }

    fn check_terminals(&self) -> Result<()> {
        let terminals: Vec<_> =
            (0..self.rules.len()).filter(|&rule| self.rules[rule].lexical).map(RuleIndex).collect();
        let components = order::components_among(&terminals, |rule| self.callees(rule));
        let Some(cycle) = components.iter().find(|component| component.cyclic) else {
            return Ok(());
        };
        let rule = &self.rules[cycle.rules[0].0];
        let name = GrammarError::excerpt(rule.name);
        let message = format!("terminal `{name}` refers to itself; only a lowercase rule may");
        Err(self.locate(GrammarError::invalid(message), rule.at))
    }

    /// For each node, whether it may match a text. An empty intersection is left to the engine.
    fn finishing(&self) -> Vec<bool> {
        let mut users = vec![Vec::new(); self.nodes.len()];
        let (mut missing, mut ready) = (Vec::with_capacity(self.nodes.len()), Vec::new());
        for (index, node) in self.nodes.iter().enumerate() {
            let needed = match node {
                Node::Text(regex) => match regex.shape() {
                    Shape::Class(class) => usize::from(class.ranges().is_empty()),
                    _ => 0,
                },
                Node::Repeat { min: 0, .. } | Node::Trim { trim: Trim::Complement, .. } => 0,
                Node::Call(rule) => {
                    users[self.body(*rule).0].push(NodeId(index));
                    1
                }
                Node::Choice(_) => 1,
                _ => node.operands().len(),
            };
            node.operands().iter().for_each(|operand| users[operand.0].push(NodeId(index)));
            missing.push(needed);
            ready.extend((needed == 0).then_some(NodeId(index)));
        }
        while let Some(node) = ready.pop() {
            for &user in &users[node.0] {
                ready.extend((missing[user.0] == 1).then_some(user));
                missing[user.0] = missing[user.0].saturating_sub(1);
            }
        }
        missing.into_iter().map(|count| count == 0).collect()
    }
}
