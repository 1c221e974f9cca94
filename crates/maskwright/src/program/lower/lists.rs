//! Lowers a list of members with unrepeated keys.

use maskwright_grammar::ir::Members;
use maskwright_grammar::regular::Window;

use super::{After, Lowering, Scope};
use crate::program::productivity::{Productivity, most_members};
use crate::program::{Key, List, ListId, Node, NodeId, Other};
use crate::{GrammarError, Result};

impl<'a> Lowering<'a> {
    pub(super) fn members(
        &mut self,
        scope: &Scope<'a>,
        members: &'a Members,
        next: NodeId,
    ) -> Result<NodeId> {
        let (gap, key, declared) = (self.reserve(), self.reserve(), self.reserve());
        let after = After { node: gap, may_end: false };
        let separator = self.expr(scope, members.separator, After { node: key, may_end: false })?;
        let mut literals = Vec::with_capacity(members.declared.len());
        for (ordinal, member) in members.declared.iter().enumerate() {
            let is_usable = self.analysis.literal(member.key.as_bytes()) != Productivity::NoMatch;
            let value =
                if is_usable { self.expr(scope, member.value, after)? } else { NodeId::NOWHERE };
            literals.push(self.new_literal(member.key.as_bytes(), value, ordinal));
        }
        let mut keys = Vec::from_iter(
            members.declared.iter().map(|it| Key { literal: 0, required: it.required }),
        );
        let literals = self.sorted_literals(literals);
        for index in literals.range() {
            keys[self.program.literals[index].ordinal as usize].literal = index as u32;
        }
        let (mut others, mut required_classes) = (Vec::new(), 0u64);
        for other in &members.others {
            if self
                .analysis
                .undeclared_keys(members, other, &scope.productivities, 0)?
                .is_none_or(|keys| !keys.is_empty())
            {
                let bit = u64::from(other.required).checked_shl(required_classes.count_ones());
                let bit = bit.ok_or_else(|| {
                    GrammarError::invalid(
                        "an object can require at most 63 kinds of undeclared keys",
                    )
                })?;
                required_classes |= bit;
                let (key, value) = (
                    self.analysis.terminal(&other.key, false)?.0,
                    self.expr(scope, other.value, after)?,
                );
                others.push(Other { node: self.reserve(), key, value, bit });
            }
        }
        let list = ListId(self.program.lists.len() as u32);
        let classes =
            (0..).zip(&others).map(|(class, other)| (other.node, Node::Other { list, class }));
        for (id, node) in
            [(gap, Node::Gap(list)), (key, Node::Key(list)), (declared, Node::Declared(list))]
                .into_iter()
                .chain(classes)
        {
            self.program.nodes[id.0 as usize] = node;
        }
        self.program.lists.push(List {
            literals,
            required_keys: keys.iter().filter(|key| key.required).count() as u32,
            required: (0..).zip(&keys).filter(|it| it.1.required).map(|it| it.0).collect(),
            keys,
            others,
            key,
            separator,
            declared,
            in_order: (0..)
                .zip(&members.declared)
                .filter(|(_, it)| members.ordered && it.required && !it.movable)
                .map(|it| it.0)
                .collect(),
            distinct: members.distinct,
            any_member_order: members.any_member_order,
            size: Window { min: members.min, max: most_members(members, &scope.productivities) },
            required_classes,
        });
        Ok(self.push(Node::Call { entry: gap, next }))
    }
}
