//! Writes arrays whose items must all differ, among tool arguments that are not JSON.
//!
//! The engine compares the keys of a list by their bytes. Here an item's key is its bare text, and
//! its frame goes into the separator, so each list holds scalars of one frame.

use super::Emitter;
use super::arrays::BRACKETS;
use super::layout::LARGEST_NAMED_CLASS;
use super::punctuation::Sign;
use super::scalars::spelled;
use crate::ir::{Builder, Declared, ExprId, Members, Other};
use crate::json_schema::Frame;
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::sets::{ArrayShape, Form, Types};
use crate::json_schema::value::Value;
use crate::regular::{Escapes, Regex, Spelling, Terminal};

impl<'a> Emitter<'_, 'a> {
    pub(super) fn unique_parameter_array(
        &mut self,
        shape: &ArrayShape<'a>,
        source: &'a Value<'a>,
        name: &str,
    ) -> Outcome<'a, ExprId> {
        let form = self.sets.meant_form(shape.rest)?;
        let is_list = shape.prefix.is_empty() && shape.contains.is_empty();
        let Some(style) = self.nested() else {
            // JSON's spelling is Python's too. Python's own is added for a list of strings.
            let mut options = vec![self.unique_array(shape, source, name)?];
            if is_list && form.types() == Types::STRING {
                let spelling = Spelling::SingleQuoted(Escapes::Canonical);
                options.push(self.unique_scalars(
                    shape,
                    &form,
                    spelling,
                    (Builder::EMPTY, Builder::EMPTY),
                )?);
            }
            return Ok(self.builder.choice(options));
        };
        let (open, close) = match form.types() {
            Types::STRING if is_list => style.frames.string,
            Types::NUMBER if is_list => style.frames.number,
            _ => {
                let message = "in this format, uniqueItems can be enforced over a list of strings \
                               or of numbers, but not over these items";
                return Err(Fault::unsupported(source, message));
            }
        };
        let before = self.builder.sequence([style.item.0, open]);
        let after = self.builder.sequence([close, style.item.1]);
        self.unique_scalars(shape, &form, Spelling::Utf8, (before, after))
    }

    /// Arrays of the distinct strings and numbers of `form`, each inside `frame`.
    fn unique_scalars(
        &mut self,
        shape: &ArrayShape<'a>,
        form: &Form<'a>,
        spelling: Spelling,
        (before, value): Frame,
    ) -> Outcome<'a, ExprId> {
        let listed = form.strings.listed.iter().filter(|text| self.is_permitted(text));
        let mut named = Vec::from_iter(listed.map(|text| spelled(text, spelling)));
        let numbers = form.numbers.as_ref().map(|numbers| self.number_terminal(numbers, true));
        let mut classes: Vec<Terminal> = Vec::from_iter(numbers.transpose()?);
        // A key is never empty, so the empty string cannot be written raw.
        let nonempty = (spelling == Spelling::Utf8).then(|| Regex::any_char().plus());
        for piece in &form.strings.pieces {
            classes.push(self.string_terminal(piece, spelling, nonempty.as_ref())?);
        }
        let limit = LARGEST_NAMED_CLASS.max(shape.count.min.min(1 << 16) as usize);
        let mut others = Vec::new();
        for key in classes {
            match self.words(&key, limit)? {
                Some(words) => named.extend(words.into_iter().map(Box::from)),
                None => others.push(Other { key, value, required: false }),
            }
        }
        named.retain(|key| !key.is_empty());
        named.sort_unstable();
        named.dedup();
        self.sets.meter.spend(8 + 4 * named.len())?;
        let separator = [self.sign(Sign::Comma), before];
        let members = Members {
            declared: named
                .into_iter()
                .map(|key| Declared { key, value, required: false, movable: false })
                .collect(),
            distinct: !others.is_empty(),
            others,
            separator: self.builder.sequence(separator),
            ordered: false,
            any_member_order: false,
            min: 0,
            max: None,
        };
        let items = [before, self.counted(members, shape.count)];
        let items = self.builder.sequence(items);
        Ok(self.bracketed(BRACKETS, items, shape.count.min == 0))
    }
}
