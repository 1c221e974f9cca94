//! Writes the outermost object as the delimited parameters of an XML-like tool call.

use super::objects::Notation;
use super::scalars::keywords;
use super::{Alternatives, Emitter};
use crate::GrammarError;
use crate::ir::{Builder, ExprId};
use crate::json_schema::Parameters;
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::sets::{Form, SetId, Strings, Types};
use crate::regular::{Regex, Spelling, Terminal};

const PYTHON_KEYWORDS: [(Types, &str); 3] =
    [(Types::NULL, "None"), (Types::TRUE, "True"), (Types::FALSE, "False")];

impl<'a> Emitter<'_, 'a> {
    pub(super) fn parameters(&mut self, root: SetId, style: &Parameters) -> Outcome<'a, ExprId> {
        let form = self.sets.form(root)?;
        if form.objects.is_empty() && form.types() != Types::NONE {
            let error = GrammarError::invalid("arguments written as parameters must be an object");
            return Err(Fault { error, at: self.sets.source(root) });
        }
        let keys =
            Regex::intersection([Regex::any_char().plus(), Regex::avoiding(&style.key_excludes)]);
        let notation = Notation {
            separator: self.builder.sequence([style.separator, style.before_key]),
            raw_keys: Some(&keys),
            value: &|emitter: &mut Self, set, name| emitter.parameter(set, name, style),
        };
        let (mut options, mut rivals) = (Vec::new(), 0);
        for shape in &form.objects {
            let (members, may_be_empty) = self.members(shape, &notation, &mut rivals)?;
            options.extend(may_be_empty.then_some(Builder::EMPTY));
            options.push(self.builder.sequence([style.before_key, members]));
        }
        Ok(self.builder.choice(options))
    }

    /// All that follows a parameter's key.
    fn parameter(&mut self, set: SetId, name: &str, style: &Parameters) -> Outcome<'a, ExprId> {
        let form = self.sets.form(set)?;
        let python =
            PYTHON_KEYWORDS.iter().filter(|it| style.python_scalars && form.keywords.has(it.0));
        let python: Vec<_> = python.map(|&(_, text)| text).collect();
        let mut json: Alternatives = python.iter().map(|text| self.builder.literal(text)).collect();
        let others = Form { strings: Strings::default(), ..Form::clone(&form) };
        json.push(self.form(&others, name).map_err(|fault| fault.or_at(self.sets.source(set)))?);

        let mut strings = form.strings.clone();
        let mut unmistakable = None;
        if !style.strings_are_labelled
            && form.types().has(Types::STRING)
            && others.types() != Types::NONE
        {
            let lookalikes = self.lookalikes(&others, &python)?;
            // A listed string keeps its place unless it is spelled exactly as a scalar is.
            let scalars = self.sets.automaton(&Terminal::text(lookalikes[0].clone()))?;
            for text in std::mem::take(&mut strings.listed) {
                if !scalars.matches(text.as_bytes())? {
                    strings.listed.push(text);
                }
            }
            unmistakable = Some(Regex::choice(lookalikes).complement());
        }
        let mut raw = Alternatives::new();
        self.strings(&strings, Spelling::Utf8, unmistakable.as_ref(), &mut raw)?;

        let options =
            [(style.before_json, json), (style.before_string, raw)].map(|(before, values)| {
                let value = self.builder.choice(values);
                self.builder.sequence([before, value, style.after_value])
            });
        Ok(self.builder.choice(options))
    }

    /// The texts that could be read as a value of `form`: first its scalars, then its containers.
    fn lookalikes(&mut self, form: &Form<'a>, python: &[&'static str]) -> Outcome<'a, Vec<Regex>> {
        let words = keywords(form.keywords).chain(python.iter().copied());
        let mut scalars: Vec<_> = words.map(Regex::literal).collect();
        if let Some(numbers) = &form.numbers {
            scalars.push(self.number_terminal(numbers, false)?.language);
        }
        let brackets = [(Types::ARRAY, "[", "]"), (Types::OBJECT, "{", "}")];
        let containers =
            brackets.iter().filter(|it| form.types().has(it.0)).map(|(_, open, close)| {
                Regex::sequence([Regex::literal(open), Regex::any_text(), Regex::literal(close)])
            });
        Ok([Regex::choice(scalars)].into_iter().chain(containers).collect())
    }
}
