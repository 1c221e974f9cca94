//! The sets of the values that a schema lists.

use std::rc::Rc;

use super::{ArrayShape, Form, Node, ObjectShape, Property, Rank, SetId, Sets, Types};
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::value::Value;
use crate::json_value::{Decimal, NumberSet};
use crate::regular::Window;

impl<'a> Sets<'a> {
    /// Just these values.
    pub fn listed(&mut self, values: &'a [Value<'a>]) -> Outcome<'a, Form<'a>> {
        self.meter.spend(values.len())?;
        let (mut form, mut numbers) = (Form::of(Types::NONE), Vec::new());
        for value in values {
            match value {
                Value::Null => form.keywords = form.keywords | Types::NULL,
                Value::Bool(true) => form.keywords = form.keywords | Types::TRUE,
                Value::Bool(false) => form.keywords = form.keywords | Types::FALSE,
                Value::Number(text) => numbers
                    .push(Decimal::parse(text).map_err(|error| Fault { error, at: Some(value) })?),
                Value::String(text) => form.strings.listed.push((*text).into()),
                Value::Array(items) => form.arrays.push(Rc::new(ArrayShape {
                    prefix: items.iter().map(|item| self.add(Node::Constant, Some(item))).collect(),
                    rest: SetId::NOTHING,
                    count: Window::new(items.len() as u32, Some(items.len() as u32)),
                    constant: Some(value),
                    ..Default::default()
                })),
                Value::Object(map) => {
                    let properties = map.iter().map(|(key, value)| Property {
                        key: key.into(),
                        value: self.add(Node::Constant, Some(value)),
                        required: true,
                        has_default: false,
                        movable: false,
                        rank: Rank::Declared,
                    });
                    form.objects.push(Rc::new(ObjectShape {
                        properties: properties.collect(),
                        rules: vec![ObjectShape::CLOSED],
                        speaks_of_others: true,
                        constant: Some(value),
                        ..Default::default()
                    }));
                }
            }
        }
        form.numbers = (!numbers.is_empty()).then(|| NumberSet::points(numbers));
        Ok(form)
    }
}
