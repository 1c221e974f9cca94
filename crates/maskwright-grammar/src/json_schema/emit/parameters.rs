//! Writes the outermost object as the delimited parameters of a tool call.

use std::sync::LazyLock;

use super::objects::Notation;
use super::scalars::keywords;
use super::{Alternatives, Emitter};
use crate::GrammarError;
use crate::ir::{Builder, ExprId};
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::sets::{Form, SetId, Strings, Types};
use crate::json_schema::{Frame, Parameters, RawString, Values};
use crate::json_value::NumberSet;
use crate::regex::built_in;
use crate::regular::{Escapes, Regex, Spelling, Terminal, Window};

const PYTHON_KEYWORDS: [(Types, &str); 3] =
    [(Types::NULL, "None"), (Types::TRUE, "True"), (Types::FALSE, "False")];

/// Any string as Python writes one. Unlike JSON it may hold a tab, and a backslash that starts no
/// escape stands for itself. Left out are octal and named escapes, and lone surrogates.
/// The second also takes a line break as it is.
static PYTHON_STRINGS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let hex = "[0-9a-fA-F]";
    let unit = format!("(?:[0-9a-cA-Ce-fE-F]{hex}|[dD][0-7]){hex}{{2}}");
    let pair = format!(r"[dD][89abAB]{hex}{{2}}\\u[dD][c-fC-F]{hex}{{2}}");
    let wide = format!("00(?:00{unit}|(?:0[1-9a-fA-F]|10){hex}{{4}})");
    let escape = format!(r"\\(?:[^xuUN0-7\n\r]|x{hex}{{2}}|u{unit}|u{pair}|U{wide})");
    [r"\\\n\r", r"\\"].map(|barred| {
        built_in(&format!(r#"'(?:[^'{barred}]|{escape})*'|"(?:[^"{barred}]|{escape})*""#))
    })
});

fn python_keywords(types: Types) -> impl Iterator<Item = &'static str> {
    PYTHON_KEYWORDS.into_iter().filter(move |(kind, _)| types.has(*kind)).map(|(_, text)| text)
}

impl<'e, 'a> Emitter<'e, 'a> {
    pub(super) fn values(&self) -> Values {
        self.parameters.map_or(Values::Json, |style| style.syntax.values)
    }

    /// The parameters' delimiters, if they serve at every depth.
    pub(super) fn nested(&self) -> Option<&'e Parameters> {
        self.parameters.filter(|style| style.syntax.values == Values::Nested)
    }

    pub(super) fn parameters(&mut self, root: SetId, style: &Parameters) -> Outcome<'a, ExprId> {
        let form = self.sets.meant_form(root)?;
        if form.types() == Types::STRING {
            // Servers ask for raw text by giving a string's schema one of these styles.
            let mut texts = Alternatives::new();
            self.strings(&form.strings, Spelling::Utf8, None, &mut texts)?;
            return Ok(self.builder.choice(texts));
        }
        if form.objects.is_empty() && form.types() != Types::NONE {
            let error = GrammarError::invalid("arguments written as parameters must be an object");
            return Err(Fault { error, at: self.sets.source(root) });
        }
        let members = self.delimited_objects(&form, style)?;
        Ok(self.within(style.whole, members))
    }

    /// One item of an array.
    pub(super) fn item(&mut self, set: SetId, name: &str) -> Outcome<'a, ExprId> {
        let value = self.value(set, name)?;
        Ok(self.nested().map_or(value, |style| self.within(style.item, value)))
    }

    /// Adds what Python writes otherwise than JSON does: keywords, and quotes on strings and keys.
    pub(super) fn python_spellings(
        &mut self,
        form: &Form<'a>,
        options: &mut Alternatives,
    ) -> Outcome<'a, ()> {
        let single_quoted = Spelling::SingleQuoted(Escapes::NonAscii);
        options.extend(python_keywords(form.keywords).map(|text| self.builder.literal(text)));
        let mut allows_any_string = false;
        for piece in &form.strings.pieces {
            let text = self.string_terminal(piece, Spelling::Utf8, None)?;
            allows_any_string |= text.language.is_any_text() && text.length == Window::ANY;
        }
        if allows_any_string {
            // Where quotes may also hold raw text, a line break shows that they do.
            let has_raw = |it: &Parameters| it.syntax.quoted_strings && !it.raw_strings.is_empty();
            let strings = &PYTHON_STRINGS[usize::from(!self.parameters.is_some_and(has_raw))];
            options.push(self.builder.terminal(Terminal::text(strings.clone())));
        } else {
            self.strings(&form.strings, single_quoted, None, options)?;
        }
        let mut rivals = 0;
        for shape in &form.objects {
            options.push(self.inside(|emitter| emitter.object(shape, single_quoted, &mut rivals))?);
        }
        Ok(())
    }

    pub(super) fn within(&mut self, (before, after): Frame, inner: ExprId) -> ExprId {
        self.builder.sequence([before, inner, after])
    }

    /// The objects of `form`, each as its members alone.
    fn delimited_objects(&mut self, form: &Form<'a>, style: &Parameters) -> Outcome<'a, ExprId> {
        let notation = Notation {
            separator: self.builder.sequence([style.separator, style.before_key]),
            keys: Spelling::Utf8,
            raw_keys: Some(&style.syntax.keys),
            value: &|emitter: &mut Self, set, key| emitter.parameter(set, key, style),
        };
        let (mut options, mut rivals) = (Vec::new(), 0);
        for shape in &form.objects {
            let (members, may_be_empty) =
                self.inside(|emitter| emitter.members(shape, &notation, &mut rivals))?;
            options.extend(may_be_empty.then_some(Builder::EMPTY));
            options.push(self.builder.sequence([style.before_key, members]));
        }
        Ok(self.builder.choice(options))
    }

    /// All that follows a parameter's key, which is `key` if it is declared.
    fn parameter(
        &mut self,
        set: SetId,
        key: Option<&str>,
        style: &Parameters,
    ) -> Outcome<'a, ExprId> {
        let name = key.unwrap_or("other");
        let value = if self.nested().is_some() {
            self.value(set, name)?
        } else {
            let form = self.sets.meant_form(set)?;
            let own = key.filter(|_| style.after_repeated_key.is_some()).map(|key| {
                let mut own = style.clone();
                own.raw_strings.iter_mut().for_each(|way| way.close_with(key));
                own
            });
            self.framed(&form, name, own.as_ref().unwrap_or(style))
                .map_err(|fault| fault.or_at(self.sets.source(set)))?
        };
        let mut parts = vec![style.after_key, value, style.after_value];
        if let Some(end) = style.after_repeated_key {
            let repeated = match key {
                Some(key) => self.builder.literal(key),
                None if style.syntax.is_read_by_marks => {
                    self.builder.terminal(Terminal::text(style.syntax.keys.clone()))
                }
                None => Builder::NOTHING,
            };
            parts.extend([repeated, end]);
        }
        Ok(self.builder.sequence(parts))
    }

    /// The values of `form`, each inside the frame for its type.
    pub(super) fn framed(
        &mut self,
        form: &Form<'a>,
        name: &str,
        style: &Parameters,
    ) -> Outcome<'a, ExprId> {
        let frames = &style.frames;
        let only = |types: Types| Form {
            keywords: form.keywords.without(Types::ALL.without(types)),
            numbers: form.numbers.clone().filter(|_| types.has(Types::NUMBER)),
            strings: Strings::default(),
            arrays: if types.has(Types::ARRAY) { form.arrays.clone() } else { Vec::new() },
            objects: if types.has(Types::OBJECT) { form.objects.clone() } else { Vec::new() },
            loose: form.loose,
            unmeant: Types::NONE,
        };
        // Types with the same frame are written together, so that a parser reads the frame once.
        let mut groups: Vec<(Frame, Alternatives)> = Vec::new();
        for (types, frame) in [
            (Types::NULL, frames.null),
            (Types::BOOLEAN, frames.boolean),
            (Types::NUMBER, frames.number),
            (Types::ARRAY, frames.array),
            (Types::OBJECT, frames.object),
        ] {
            if form.types().has(types) {
                let value = self.unframed(&only(types), name, style)?;
                match groups.iter_mut().find(|group| group.0 == frame) {
                    Some(group) => group.1.push(value),
                    None => groups.push((frame, Alternatives::from_elem(value, 1))),
                }
            }
        }
        if let Some(numbers) = form.numbers.as_ref().filter(|_| frames.integer != frames.number) {
            let whole = self.number_terminal(&numbers.intersect(&NumberSet::integers())?, false)?;
            groups.push((frames.integer, Alternatives::from_elem(self.builder.terminal(whole), 1)));
        }
        if form.types().has(Types::STRING) {
            // Strings come last, so that a text which is also another value is read as that.
            if style.syntax.quoted_strings {
                let strings = Form { strings: form.strings.clone(), ..Form::of(Types::NONE) };
                groups
                    .push((frames.string, Alternatives::from_elem(self.form(&strings, name)?, 1)));
            }
            let others = only(Types::ALL.without(Types::STRING));
            for way in &style.raw_strings {
                groups.push((way.frame, self.raw_strings(form, &others, way, style)?));
            }
        }
        let options = Vec::from_iter(groups.into_iter().map(|(frame, values)| {
            let value = self.builder.choice(values);
            self.within(frame, value)
        }));
        Ok(self.builder.choice(options))
    }

    /// The values of `form`, which are of one type and no strings.
    fn unframed(&mut self, form: &Form<'a>, name: &str, style: &Parameters) -> Outcome<'a, ExprId> {
        if self.nested().is_some() && !form.objects.is_empty() {
            return self.delimited_objects(form, style);
        }
        let mut options = vec![self.form(form, name)?];
        if style.syntax.python_scalars && style.syntax.values != Values::Python {
            options.extend(python_keywords(form.keywords).map(|text| self.builder.literal(text)));
        }
        Ok(self.builder.choice(options))
    }

    /// The strings of `form` that can be written in this `way`. `others` is the rest of the form.
    fn raw_strings(
        &mut self,
        form: &Form<'a>,
        others: &Form<'a>,
        way: &RawString,
        style: &Parameters,
    ) -> Outcome<'a, Alternatives> {
        let (mut strings, mut refused) = (form.strings.clone(), way.refused());
        strings.listed.retain(|text| way.allows(text));
        if !way.is_labelled && others.types() != Types::NONE {
            let lookalikes = self.lookalikes(others, style)?;
            // A listed string keeps its place unless it is spelled exactly as a scalar is.
            let scalars = self.sets.automaton(&Terminal::text(lookalikes[0].clone()))?;
            for text in std::mem::take(&mut strings.listed) {
                if !scalars.matches(text.as_bytes())? {
                    strings.listed.push(text);
                }
            }
            refused.extend(lookalikes);
        }
        let allowed = (!refused.is_empty()).then(|| Regex::choice(refused).complement());
        let mut raw = Alternatives::new();
        self.strings(&strings, Spelling::Utf8, allowed.as_ref(), &mut raw)?;
        Ok(raw)
    }

    /// The texts that could be read as a value of `form`: first its scalars, then its containers.
    fn lookalikes(&mut self, form: &Form<'a>, style: &Parameters) -> Outcome<'a, Vec<Regex>> {
        let has_python = style.syntax.python_scalars || style.syntax.values == Values::Python;
        let python = python_keywords(form.keywords).filter(|_| has_python);
        let mut scalars: Vec<_> =
            keywords(form.keywords).chain(python).map(Regex::literal).collect();
        if let Some(numbers) = &form.numbers {
            scalars.push(self.number_terminal(numbers, false)?.language);
        }
        // Nested containers are made of tags, which no string holds.
        let is_guessed = self.nested().is_none() && !style.syntax.is_read_by_marks;
        let brackets = [(Types::ARRAY, "[", "]"), (Types::OBJECT, "{", "}")];
        let containers = brackets.iter().filter(|it| is_guessed && form.types().has(it.0));
        let containers = containers.map(|(_, open, close)| {
            Regex::sequence([Regex::literal(open), Regex::any_text(), Regex::literal(close)])
        });
        Ok([Regex::choice(scalars)].into_iter().chain(containers).collect())
    }
}
