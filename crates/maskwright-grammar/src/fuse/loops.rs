//! Turns a rule's calls to itself, where they stand at either end, into loops.

use super::{Node, NodeId, RuleIndex, Rules};
use crate::side::Side;
use crate::work::deeper;

impl Rules<'_> {
    /// Rewrites `A = A infix A | A suffix | prefix A | base` as `T (infix T)*`, with
    /// `T = prefix* base suffix*`. That holds whatever the four parts call, and it also takes the
    /// ambiguity out of operators, whose parses would otherwise all be followed at once.
    pub(super) fn close_loops(&mut self, rule: RuleIndex) {
        let (after_call, others) = self.factor(self.body(rule), rule, Side::Start);
        let (infix, suffix) = self.factor(after_call, rule, Side::End);
        let (prefix, base) = self.factor(others, rule, Side::End);
        let (prefixes, suffixes) = (self.repeat(prefix, 0, None), self.repeat(suffix, 0, None));
        let operand = self.sequence([prefixes, base, suffixes]);
        let operation = self.sequence([infix, operand]);
        let operations = self.repeat(operation, 0, None);
        self.rules[rule.0].body = self.sequence([operand, operations]);
    }

    /// Splits `node` into what stands beside a call to `rule` at `end`, and its other texts.
    fn factor(&mut self, node: NodeId, rule: RuleIndex, end: Side) -> (NodeId, NodeId) {
        let (beside, others) = deeper(|| match self[node].clone() {
            Node::Call(callee) if callee == rule => (Self::EMPTY, Self::NOTHING),
            Node::Choice(options) => {
                let (beside, others): (Vec<_>, Vec<_>) =
                    options.into_iter().map(|option| self.factor(option, rule, end)).unzip();
                (self.choice(beside), self.choice(others))
            }
            Node::Sequence(parts) => {
                let (&outer, inner) = end.split(&parts).expect("a sequence has parts");
                let (beside, others) = self.factor(outer, rule, end);
                (self.sequence(end.join(inner, beside)), self.sequence(end.join(inner, others)))
            }
            Node::Repeat { body, min: 0, max: Some(1) } => {
                let (beside, others) = self.factor(body, rule, end);
                (beside, self.repeat(others, 0, Some(1)))
            }
            _ => (Self::NOTHING, node),
        });
        (beside, if beside == Self::NOTHING { node } else { others })
    }
}
