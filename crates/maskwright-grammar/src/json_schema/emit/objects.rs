//! Writes objects.

use super::Emitter;
use super::layout::Layout;
use super::punctuation::Sign;
use super::scalars::spelled;
use crate::ir::{Builder, Declared, Expr, ExprId, Members, Other};
use crate::json_schema::KeyOrder;
use crate::json_schema::fault::Outcome;
use crate::json_schema::sets::{ObjectShape, Property, Rank, SetId};
use crate::regular::{Escapes, Regex, Spelling, Window};

/// How the members of an object are written.
pub(super) struct Notation<'n, 'e, 'a> {
    pub separator: ExprId,
    /// How keys are quoted. Their escapes are chosen for each list.
    pub keys: Spelling,
    /// What an undeclared key may be, if not just any string.
    pub raw_keys: Option<&'n Regex>,
    pub value: &'n WriteValue<'n, 'e, 'a>,
}

/// Writes all that follows a key, given the set of its values and the key, if it is declared.
type WriteValue<'n, 'e, 'a> =
    dyn Fn(&mut Emitter<'e, 'a>, SetId, Option<&str>) -> Outcome<'a, ExprId> + 'n;

impl<'e, 'a> Emitter<'e, 'a> {
    pub(super) fn object(
        &mut self,
        shape: &ObjectShape<'a>,
        keys: Spelling,
        rivals: &mut usize,
    ) -> Outcome<'a, ExprId> {
        let separator = self.sign(Sign::Comma);
        let notation = Notation { separator, keys, raw_keys: None, value: &Self::after_key };
        let (members, may_be_empty) = self.members(shape, &notation, rivals)?;
        let signs = [Sign::OpenObject, Sign::CloseObject, Sign::CloseEmptyObject];
        Ok(self.bracketed(signs, members, may_be_empty))
    }

    fn after_key(&mut self, set: SetId, key: Option<&str>) -> Outcome<'a, ExprId> {
        let set = self.sets.resolve(set)?;
        if let Some(member) = self.written(set).member {
            return Ok(member);
        }
        let parts = [self.sign(Sign::Colon), self.value(set, key.unwrap_or("other"))?];
        let member = self.builder.sequence(parts);
        self.written(set).member = Some(member);
        Ok(member)
    }

    /// The lists of one or more members that the shape allows, and whether it allows none.
    ///
    /// `rivals` counts the lists that conditions have split one value into. A matcher follows them
    /// all at once, so each costs more than the last: thousands are better refused now than met at
    /// every token.
    pub(super) fn members(
        &mut self,
        shape: &ObjectShape<'a>,
        notation: &Notation<'_, 'e, 'a>,
        rivals: &mut usize,
    ) -> Outcome<'a, (ExprId, bool)> {
        let shape = &*self.sets.with_all_fields(shape)?;
        let may_be_empty = shape.count.min == 0
            && shape.witnesses.is_empty()
            && !shape.properties.iter().any(|property| property.required);
        let mut lists = super::Alternatives::new();
        for layout in self.layouts(shape)? {
            if layout.properties.iter().any(|property| property.rank == Rank::Mentioned) {
                *rivals += 1;
                self.sets.meter.spend(*rivals)?;
            }
            lists.push(self.member_list(&layout, shape, notation)?);
        }
        Ok((if let [only] = lists[..] { only } else { self.builder.choice(lists) }, may_be_empty))
    }

    fn member_list(
        &mut self,
        layout: &Layout<'_, 'a>,
        shape: &ObjectShape<'a>,
        notation: &Notation<'_, 'e, 'a>,
    ) -> Outcome<'a, ExprId> {
        let Layout { properties, classes, needed } = layout;
        self.sets.meter.spend(8 + 4 * properties.len())?;
        let mut declared = Vec::with_capacity(properties.len());
        for rank in [Rank::Declared, Rank::Listed, Rank::Mentioned] {
            for property in properties.iter().filter(|property| property.rank == rank) {
                let key = spelled(&property.key, notation.keys);
                let value = match !key.is_empty() && self.is_permitted(&property.key) {
                    true => (notation.value)(self, property.value, Some(&property.key))?,
                    false => Builder::NOTHING,
                };
                if value == Builder::NOTHING && property.required {
                    return Ok(Builder::NOTHING);
                }
                if !key.is_empty() && (value != Builder::NOTHING || !classes.is_empty()) {
                    let Property { required, movable, .. } = *property;
                    declared.push(Declared { key, value, required, movable });
                }
            }
        }
        // The engine tells keys apart by their bytes, so each has one spelling.
        let spelling = notation.keys.with_escapes(Escapes::Canonical);
        let mut others = Vec::with_capacity(needed.len() + classes.len());
        for (index, class) in needed.iter().chain(classes).enumerate() {
            let (value, required) =
                ((notation.value)(self, class.value, None)?, index < needed.len());
            if value != Builder::NOTHING {
                let key = self.key_terminal(class.keys, spelling, notation.raw_keys)?;
                others.push(Other { key, value, required });
            } else if required {
                return Ok(Builder::NOTHING);
            }
        }
        // Keys that only a dependency or a negation demands may come in any order.
        let has_order = shape.requires || shape.constant.is_some();
        let ordered = has_order && self.sets.options.key_order == KeyOrder::Schema;
        let (separator, distinct) = (notation.separator, !others.is_empty());
        let members = Members {
            declared,
            others,
            separator,
            ordered,
            distinct,
            any_member_order: false,
            min: 0,
            max: None,
        };
        Ok(self.counted(members, shape.count))
    }

    /// The non-empty lists of `members` whose length is in `count`. A bound that the members meet
    /// anyway is left out, since the engine would have to count for it.
    pub(super) fn counted(&mut self, mut members: Members, count: Window) -> ExprId {
        let possible = members.declared.iter().filter(|member| member.value != Builder::NOTHING);
        let most = if members.others.is_empty() { possible.count() as u32 } else { u32::MAX };
        let fewest = members.declared.iter().filter(|it| it.required).count() as u32
            + members.others.iter().filter(|it| it.required).count() as u32;
        let min = count.min.max(1);
        if min.max(fewest) > count.max.min(most) {
            return Builder::NOTHING;
        }
        members.min = if min > fewest { min } else { 0 };
        members.max = (count.max < most).then_some(count.max);
        self.builder.add(Expr::Members(Box::new(members)))
    }
}
