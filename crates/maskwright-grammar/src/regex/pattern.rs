//! A parsed regex: plain expressions with assertions among them.

use std::rc::Rc;

use super::flat;
use crate::regular::Regex;
use crate::side::Side;
use crate::work::deeper;

#[derive(Clone)]
pub(crate) struct Pattern(Rc<Form>);

/// Every form but the first holds an assertion.
pub(super) enum Form {
    /// Only literals, classes, sequences, choices and repetitions.
    Plain(Regex),
    /// The text ends here.
    Edge(Side),
    /// A match of `body` starts here, if the side is the end, or else ends here.
    Look {
        side: Side,
        negated: bool,
        body: Pattern,
    },
    Sequence(Vec<Pattern>),
    Choice(Vec<Pattern>),
    Repeat {
        body: Pattern,
        min: u32,
        max: Option<u32>,
    },
}

impl From<Regex> for Pattern {
    fn from(regex: Regex) -> Self {
        Self(Rc::new(Form::Plain(regex)))
    }
}

impl Pattern {
    pub(super) fn form(&self) -> &Form {
        &self.0
    }

    pub(super) fn as_plain(&self) -> Option<&Regex> {
        if let Form::Plain(regex) = self.form() { Some(regex) } else { None }
    }

    /// The parts of a sequence, or else this alone.
    pub(super) fn parts(&self) -> &[Self] {
        if let Form::Sequence(parts) = self.form() { parts } else { std::slice::from_ref(self) }
    }

    pub(super) fn edge(side: Side) -> Self {
        Self(Rc::new(Form::Edge(side)))
    }

    pub(super) fn look(side: Side, negated: bool, body: Self) -> Self {
        Self(Rc::new(Form::Look { side, negated, body: body.trim(side) }))
    }

    pub(crate) fn sequence(parts: &[Self]) -> Self {
        if let [only] = parts {
            return only.clone();
        }
        let mut joined = Vec::new();
        let mut parts = parts.iter().flat_map(Self::parts).peekable();
        while let Some(part) = parts.next() {
            let Some(first) = part.as_plain() else {
                joined.push(part.clone());
                continue;
            };
            let others =
                std::iter::from_fn(|| parts.next_if(|p| p.as_plain().is_some())?.as_plain());
            let run = flat::concatenate([first].into_iter().chain(others).cloned());
            joined.extend((!run.is_empty_text()).then(|| run.into()));
        }
        match joined.len() {
            0 => Regex::empty().into(),
            1 => joined.swap_remove(0),
            _ => Self(Rc::new(Form::Sequence(joined))),
        }
    }

    pub(crate) fn choice(mut options: Vec<Self>) -> Self {
        if options.len() == 1 {
            return options.swap_remove(0);
        }
        let plain = flat::unite(options.iter().filter_map(Self::as_plain).cloned());
        options.retain(|option| option.as_plain().is_none());
        if options.is_empty() {
            return plain.into();
        }
        options.extend((!plain.is_nothing()).then(|| plain.into()));
        Self(Rc::new(Form::Choice(options)))
    }

    pub(crate) fn repeat(self, min: u32, max: Option<u32>) -> Self {
        match (self.form(), min, max) {
            (Form::Plain(body), ..) => flat::repeat(body.clone(), min, max).into(),
            (_, _, Some(0)) | (Form::Edge(_) | Form::Look { .. }, 0, _) => Regex::empty().into(),
            (_, 1, Some(1)) | (Form::Edge(_) | Form::Look { .. }, ..) => self,
            (_, 0, Some(1)) => Self::choice(vec![self, Regex::empty().into()]),
            _ => Self(Rc::new(Form::Repeat { body: self, min, max })),
        }
    }

    /// This without what makes no difference when any text may stand on its `side`.
    pub(super) fn trim(&self, side: Side) -> Self {
        let shorten = |part: &Self| {
            Some(part.trim(side)).filter(|rest| !rest.as_plain().is_some_and(Regex::is_empty_text))
        };
        deeper(|| match self.form() {
            Form::Plain(regex) => flat::trim(regex, side).into(),
            Form::Edge(_) | Form::Look { .. } => self.clone(),
            Form::Sequence(parts) => Self::sequence(&side.trim(parts, shorten)),
            Form::Choice(options) => match options.iter().map(shorten).collect() {
                Some(options) => Self::choice(options),
                None => Regex::empty().into(),
            },
            Form::Repeat { body, min, .. } => body.clone().repeat(*min, Some(*min)),
        })
    }

    /// Whether it is plain that this never consumes a character.
    pub(super) fn is_assertion(&self) -> bool {
        deeper(|| match self.form() {
            Form::Edge(_) | Form::Look { .. } => true,
            Form::Sequence(parts) | Form::Choice(parts) => parts.iter().all(Self::is_assertion),
            Form::Repeat { body, .. } => body.is_assertion(),
            Form::Plain(regex) => regex.is_empty_text(),
        })
    }
}

impl Drop for Pattern {
    fn drop(&mut self) {
        if let Some(form) = Rc::get_mut(&mut self.0)
            && !matches!(form, Form::Plain(_) | Form::Edge(_))
        {
            deeper(|| *form = Form::Edge(Side::Start));
        }
    }
}
