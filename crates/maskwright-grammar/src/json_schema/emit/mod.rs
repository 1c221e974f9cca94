//! Writes normalized sets as grammar expressions: the JSON that is generated.

mod arrays;
mod canonical;
mod contradiction;
mod key_orders;
mod layout;
mod objects;
mod parameters;
mod punctuation;
mod scalars;
mod unique;
mod unique_parameters;

use smallvec::SmallVec;

use punctuation::{DEEPEST, Punctuation, Sign};

use super::fault::Outcome;
use super::sets::{Form, SetId, Sets, Types};
use super::{Parameters, Values, Whitespace};
use crate::ir::{Builder, ExprId};
use crate::regular::{Escapes, Regex, Spelling};
use crate::work::deeper;

/// Lists of strings up to this long are cheaper to repeat than to call.
const LONGEST_INLINED_LIST: usize = 4;

/// Enough for a schema of a dozen properties.
const USUAL_EXPRESSIONS: usize = 64;

type Alternatives = SmallVec<[ExprId; 8]>;

#[derive(Clone, Copy, Default)]
struct Written {
    value: Option<ExprId>,
    /// The value with what comes between it and its key.
    member: Option<ExprId>,
}

struct Emitter<'e, 'a> {
    sets: &'e mut Sets<'a>,
    builder: &'e mut Builder,
    punctuation: Punctuation,
    /// Set where the outermost object is written as a tool's parameters.
    parameters: Option<&'e Parameters>,
    /// How many arrays and objects are open, up to [`DEEPEST`].
    depth: usize,
    /// By depth where the whitespace depends on it, and then by the index of a resolved set.
    written: [Vec<Written>; DEEPEST + 1],
    /// Texts that no string or key may contain, and the strings that are left.
    excludes: Vec<&'e str>,
    permitted: Option<Regex>,
    /// In order, the terminals that are intersections and so may match nothing.
    doubtful: Vec<ExprId>,
}

/// Writes the values of `root`, or finds why there are none.
pub(super) fn write<'a>(
    builder: &mut Builder,
    sets: &mut Sets<'a>,
    root: SetId,
    parameters: Option<&Parameters>,
) -> Outcome<'a, ExprId> {
    builder.reserve(USUAL_EXPRESSIONS);
    let delimiters = parameters.into_iter().map(|it| &it.syntax.closing_tag);
    let excludes = sets.options.excludes.iter().chain(delimiters).map(String::as_str);
    let excludes: Vec<_> = excludes.filter(|text| !text.is_empty()).collect();
    let mut emitter = Emitter {
        sets,
        builder,
        punctuation: Punctuation::default(),
        parameters,
        depth: 0,
        written: Default::default(),
        permitted: (!excludes.is_empty()).then(|| Regex::avoiding(&excludes)),
        excludes,
        doubtful: Vec::new(),
    };
    let whole = match parameters {
        Some(parameters) => emitter.parameters(root, parameters)?,
        None => {
            let parts = [emitter.sign(Sign::Lead), emitter.value(root, "value")?];
            emitter.builder.sequence(parts)
        }
    };
    emitter.check_satisfiable(whole, root)?;
    Ok(whole)
}

impl<'a> Emitter<'_, 'a> {
    fn sign(&mut self, sign: Sign) -> ExprId {
        match (self.nested(), sign) {
            (Some(style), Sign::Comma) => style.separator,
            // The frame of an array stands for its brackets.
            (Some(_), _) => Builder::EMPTY,
            (None, _) => self.punctuation.get(sign, self.depth, self.builder, self.sets.options),
        }
    }

    /// Runs `write` for the contents of an array or an object.
    fn inside<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        self.at_depth(self.depth + 1, write)
    }

    fn at_depth<T>(&mut self, depth: usize, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.depth, depth.min(DEEPEST));
        let written = write(self);
        self.depth = outer;
        written
    }

    fn written(&mut self, set: SetId) -> &mut Written {
        let depth =
            if self.sets.options.whitespace == Whitespace::Natural { self.depth } else { 0 };
        let written = &mut self.written[depth];
        if written.len() <= set.index() {
            written.resize(2 * set.index() + 32, Written::default());
        }
        &mut written[set.index()]
    }

    /// The values of `set`. If they need a rule, it is called `name`.
    fn value(&mut self, set: SetId, name: &str) -> Outcome<'a, ExprId> {
        let set = self.sets.resolve(set)?;
        // Most open objects hold any value, which is too large to write again for each depth.
        if set == SetId::ANY && (1..DEEPEST).contains(&self.depth) {
            return self.at_depth(DEEPEST, |emitter| emitter.value(set, name));
        }
        if let Some(value) = self.written(set).value {
            return Ok(value);
        }
        let form = self.sets.meant_form(set)?;
        let name = if set == SetId::ANY { "any" } else { name };
        let is_large = form.types().has(Types::ARRAY | Types::OBJECT)
            || form.strings.listed.len() > LONGEST_INLINED_LIST;
        let call = is_large.then(|| {
            let rule = self.builder.rule(name);
            (rule, self.builder.call(rule))
        });
        self.written(set).value = call.map(|(_, call)| call);
        let mut write = || match self.nested() {
            Some(style) => self.framed(&form, name, style),
            None => self.form(&form, name),
        };
        let body = if is_large { deeper(write) } else { write() };
        let mut value = body.map_err(|fault| fault.or_at(self.sets.source(set)))?;
        if let Some((rule, call)) = call.filter(|_| value != Builder::NOTHING) {
            self.builder.define(rule, value);
            value = call;
        }
        self.written(set).value = Some(value);
        Ok(value)
    }

    fn form(&mut self, form: &Form<'a>, name: &str) -> Outcome<'a, ExprId> {
        let mut options = Alternatives::new();
        options.extend(scalars::keywords(form.keywords).map(|text| self.builder.literal(text)));
        if let Some(numbers) = &form.numbers {
            let terminal = self.number_terminal(numbers, false)?;
            options.push(self.builder.terminal(terminal));
        }
        self.strings(&form.strings, Spelling::Json(Escapes::Any), None, &mut options)?;
        for shape in &form.arrays {
            options.push(self.inside(|emitter| emitter.array(shape, name))?);
        }
        let mut rivals = 0;
        for shape in &form.objects {
            let keys = Spelling::Json(Escapes::Any);
            options.push(self.inside(|emitter| emitter.object(shape, keys, &mut rivals))?);
        }
        if self.values() == Values::Python {
            self.python_spellings(form, &mut options)?;
        }
        Ok(if let [only] = options[..] { only } else { self.builder.choice(options) })
    }

    /// `open`, then `body` and `close` or, if `may_be_empty`, just `close_empty`.
    fn bracketed(
        &mut self,
        [open, close, close_empty]: [Sign; 3],
        body: ExprId,
        may_be_empty: bool,
    ) -> ExprId {
        let (open, close) = (self.sign(open), self.sign(close));
        if !may_be_empty {
            return self.builder.sequence([open, body, close]);
        }
        let options = [self.sign(close_empty), self.builder.sequence([body, close])];
        let rest = self.builder.choice(options);
        self.builder.sequence([open, rest])
    }
}
