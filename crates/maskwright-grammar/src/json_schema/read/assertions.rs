//! The keywords that constrain a value directly, as a form.

use std::rc::Rc;

use super::keywords::{Keywords, decimal, list, members, text};
use super::{Reader, slips, strays};
use crate::WarningCode;
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::keyword::Keyword;
use crate::json_schema::scope::Scope;
use crate::json_schema::sets::{
    ArrayShape, Contains, Form, KeyRule, Node, ObjectShape, Piece, Property, Rank, SetId, Types,
};
use crate::json_schema::value::Value;
use crate::json_value::{self, NumberSet};
use crate::regular::Window;

impl<'a> Reader<'_, 'a> {
    pub(super) fn assertions(
        &mut self,
        keywords: &Keywords<'a>,
        types: Types,
        scope: Scope<'a>,
    ) -> Outcome<'a, Form<'a>> {
        use Keyword::*;
        let assumptions = self.sets.assumptions;
        let constrained = |kind, first, last| {
            if types.has(kind) && keywords.has_any(first, last) { kind } else { Types::NONE }
        };
        let strings = constrained(Types::STRING, MinLength, Format);
        let arrays = constrained(Types::ARRAY, Items, MaxContains);
        let objects = constrained(Types::OBJECT, Properties, MaxProperties);
        let mut form = Form::of(types.without(strings | arrays | objects));
        if keywords.has_any(Minimum, MultipleOf) {
            self.numbers(keywords, &mut form)?;
        }
        if strings != Types::NONE {
            form.strings.pieces.extend(self.strings(keywords)?);
        }
        if arrays != Types::NONE {
            form.arrays.push(Rc::new(self.arrays(keywords, scope)?));
        }
        if objects != Types::NONE {
            form.objects.push(Rc::new(self.objects(keywords, scope)?));
        }
        form.loose = form.loose | self.sets.loosened_since(assumptions);
        if let Some((_, implied)) =
            keywords.implied_type().filter(|_| self.sets.options.nested_maps)
        {
            let null = if keywords.is_nullable() { Types::NULL } else { Types::NONE };
            form.unmeant = Types::ALL.without(implied | null);
        }
        let constant = keywords.get(Const).map(std::slice::from_ref);
        let options = keywords.get(Enum).map(|values| list(values, "values")).transpose()?;
        for values in options.into_iter().chain(constant) {
            let listed = self.sets.listed(values)?;
            form = self.sets.intersect(&form, &listed)?;
        }
        Ok(form)
    }

    fn numbers(&mut self, keywords: &Keywords<'a>, form: &mut Form<'a>) -> Outcome<'a, ()> {
        let Some(mut numbers) = form.numbers.take() else { return Ok(()) };
        let above: fn(_, _) -> _ = NumberSet::above;
        for (side, inclusive, exclusive) in [
            (above, Keyword::Minimum, Keyword::ExclusiveMinimum),
            (NumberSet::below, Keyword::Maximum, Keyword::ExclusiveMaximum),
        ] {
            let exclusive = keywords.get(exclusive);
            if let Some(bound) = keywords.get(inclusive) {
                let included = exclusive != Some(&Value::Bool(true));
                numbers = numbers.intersect(&side(decimal(bound)?, included))?;
            }
            if let Some(bound) = exclusive.filter(|bound| bound.as_bool().is_none()) {
                numbers = numbers.intersect(&side(decimal(bound)?, false))?;
            }
        }
        if let Some(step) = keywords.get(Keyword::MultipleOf) {
            let multiple = decimal(step)?;
            if multiple.is_zero() || multiple.is_negative() {
                return Err(Fault::malformed(step, "a number above 0"));
            }
            // Whether multiples can be written shows only later, when it is too late to drop just
            // them.
            let mut multiples = numbers.intersect(&NumberSet::multiples(multiple));
            if self.sets.options.lenient {
                let limits = &self.sets.options.limits;
                multiples = multiples.and_then(|set| set.language(false, limits).map(|_| set));
            }
            match multiples {
                Ok(multiples) => numbers = multiples,
                Err(error) => {
                    self.sets.refuse(Fault { error, at: Some(step) })?;
                    form.loose = Types::NUMBER;
                }
            }
        }
        form.numbers = Some(numbers).filter(|numbers| !numbers.is_empty());
        Ok(())
    }

    fn strings(&mut self, keywords: &Keywords<'a>) -> Outcome<'a, Option<Piece>> {
        let length = keywords.window(Keyword::MinLength, Keyword::MaxLength)?;
        let mut piece = Piece::any().and(&Piece::of_length(length));
        let mut pattern = Piece::any();
        if let Some(source) = keywords.get(Keyword::Pattern) {
            let matching = self.sets.pattern(text(source)?, source)?;
            pattern = self.sets.form(matching)?.strings.pieces[0].clone();
            piece = piece.and_then(|piece| piece.and(&pattern));
        }
        if let Some(name) =
            keywords.get(Keyword::Format).filter(|_| self.sets.options.assert_formats)
            && let Some(format) = json_value::format(text(name)?).or_else(|| {
                strays::check_format(name, &mut self.sets.notes);
                None
            })
        {
            let format = self.sets.format(format, name);
            let both = pattern.and(&format).filter(|_| pattern != Piece::any());
            // Kubernetes, for one, means Go's durations by "duration", and its pattern says so.
            if both.map_or(Ok(false), |both| self.sets.writes_nothing(&both))? {
                let warning =
                    "shares no string with the pattern beside it, so only that is enforced";
                self.sets.notes.warn(
                    WarningCode::Dropped,
                    name,
                    format!("the format {} {warning}", name.excerpt()),
                );
            } else {
                piece = piece.and_then(|piece| piece.and(&format));
            }
        }
        if let Some(source) = keywords.get(Keyword::Quote) {
            let quoting = self.quoting(source)?;
            piece = piece.and_then(|piece| piece.and(&quoting));
        }
        Ok(piece)
    }

    /// The strings that `x-quote` allows: the spans of its text, or of one of the options' sources.
    fn quoting(&mut self, keyword: &'a Value<'a>) -> Outcome<'a, Piece> {
        match keyword {
            Value::String(text) => return self.sets.quotes(Some(text)),
            Value::Bool(true) if self.sets.options.quote_sources.is_some() => {
                return self.sets.quotes(None);
            }
            Value::Bool(true) => {
                self.sets.notes.open_quote = self.sets.notes.open_quote.or(Some(keyword))
            }
            Value::Bool(false) => {}
            _ => return Err(Fault::malformed(keyword, "the text to quote from, or true")),
        }
        Ok(Piece::any())
    }

    /// Whether the option `all_fields` requires the property that has this `schema`. A default that
    /// the schema itself rejects, as null often is, only says that the key may be left out.
    pub(super) fn must_be_written(
        &mut self,
        schema: &'a Value<'a>,
        scope: Scope<'a>,
    ) -> Outcome<'a, bool> {
        let default = self.sets.options.all_fields.then(|| schema.get("default")).flatten();
        let Some(default) = default else { return Ok(false) };
        let (values, default) =
            (self.sets.schema(schema, scope)?, self.sets.add(Node::Constant, Some(default)));
        let both = self.sets.and(default, values)?;
        Ok(!self.sets.is_empty(both)?)
    }

    fn arrays(&mut self, keywords: &Keywords<'a>, scope: Scope<'a>) -> Outcome<'a, ArrayShape<'a>> {
        let (prefix, rest) = tuple_and_rest(keywords);
        let mut shape = ArrayShape {
            prefix: prefix.map_or(Ok(Vec::new()), |prefix| self.schemas(prefix, scope))?,
            rest: self.optional_schema(rest, scope)?,
            count: keywords.window(Keyword::MinItems, Keyword::MaxItems)?,
            ..Default::default()
        };
        if let Some(unique) = keywords.get(Keyword::UniqueItems) {
            let wanted =
                unique.as_bool().ok_or_else(|| Fault::malformed(unique, "true or false"))?;
            shape.unique = wanted.then_some((true, unique));
        }
        if let Some(schema) = keywords.get(Keyword::Contains) {
            let mut count = keywords.window(Keyword::MinContains, Keyword::MaxContains)?;
            count.min = keywords.get(Keyword::MinContains).map_or(1, |_| count.min);
            let contains = Contains { from: 0, items: self.sets.schema(schema, scope)?, count };
            shape.contains.extend((count != Window::ANY).then_some(contains));
        }
        Ok(shape)
    }

    fn objects(
        &mut self,
        keywords: &Keywords<'a>,
        scope: Scope<'a>,
    ) -> Outcome<'a, ObjectShape<'a>> {
        let declared = keywords.get(Keyword::Properties);
        let mut shape = ObjectShape {
            properties: Vec::with_capacity(
                declared.and_then(Value::as_object).map_or(0, |it| it.len()),
            ),
            count: keywords.window(Keyword::MinProperties, Keyword::MaxProperties)?,
            declares: declared.is_some(),
            speaks_of_others: keywords.has_any(Keyword::PatternProperties, Keyword::PropertyNames),
            ..Default::default()
        };
        for (key, schema) in members(declared)? {
            let (value, required) =
                (self.sets.schema(schema, scope)?, slips::is_marked_required(schema));
            shape.properties.push(Property {
                key: key.into(),
                value,
                required,
                movable: false,
                has_default: self.must_be_written(schema, scope)?,
                rank: Rank::Declared,
            });
            shape.requires |= required;
            self.sets.declarations.push((key.as_ptr(), value));
        }
        let mut unmatched = SetId::ANY;
        for (pattern, schema) in members(keywords.get(Keyword::PatternProperties))? {
            let rule = KeyRule {
                keys: self.sets.pattern(pattern, schema)?,
                value: self.sets.schema(schema, scope)?,
            };
            unmatched = self.sets.and(unmatched, rule.keys.negated())?;
            self.impose(&mut shape, rule)?;
        }
        let value = self.optional_schema(keywords.get(Keyword::AdditionalProperties), scope)?;
        if self.sets.try_resolve(value)? != SetId::ANY {
            shape.rules.push(KeyRule { keys: unmatched, value });
        }
        if let Some(names) = keywords.get(Keyword::PropertyNames) {
            let keys = self.sets.schema(names, scope)?.negated();
            self.impose(&mut shape, KeyRule { keys, value: SetId::NOTHING })?;
        }
        if let Some(keys) = keywords.get(Keyword::Required) {
            shape.requires |=
                !list(keys, "property names, placed beside \"properties\"")?.is_empty();
            self.require(&mut shape, keys)?;
            strays::check_required(keys, &shape.properties, &mut self.sets.notes);
        }
        Ok(shape)
    }

    /// Applies `rule` to every key, declared or not.
    fn impose(&mut self, shape: &mut ObjectShape<'a>, rule: KeyRule) -> Outcome<'a, ()> {
        if self.sets.try_resolve(rule.value)? == SetId::ANY {
            return Ok(());
        }
        for property in &mut shape.properties {
            let value = self.sets.value_under(&[rule], &property.key)?;
            property.value = self.sets.and(property.value, value)?;
        }
        shape.rules.push(rule);
        Ok(())
    }

    /// Makes one key, or a list of them, required.
    pub(super) fn require(
        &mut self,
        shape: &mut ObjectShape<'a>,
        keys: &'a Value<'a>,
    ) -> Outcome<'a, ()> {
        let keys = keys.one_or_many();
        let known: Vec<_> = {
            let find = shape.finder(keys.len());
            keys.iter().map(|key| key.as_str().and_then(&find)).collect()
        };
        for (key, known) in keys.iter().zip(known) {
            let key = text(key)?.into();
            let index = known.map_or_else(|| self.sets.mention(shape, &key), Ok)?;
            let property = &mut shape.properties[index];
            (property.required, property.rank) = (true, property.rank.min(Rank::Listed));
        }
        Ok(())
    }
}

/// The list of schemas for an array's first items, and the schema for the others.
pub(super) fn tuple_and_rest<'a>(
    keywords: &Keywords<'a>,
) -> (Option<&'a Value<'a>>, Option<&'a Value<'a>>) {
    match (keywords.get(Keyword::PrefixItems), keywords.get(Keyword::Items)) {
        (None, Some(tuple @ Value::Array(_))) => {
            (Some(tuple), keywords.get(Keyword::AdditionalItems))
        }
        modern => modern,
    }
}
