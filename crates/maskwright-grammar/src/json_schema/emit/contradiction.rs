//! Finds out that a schema has no value, and which part of it is to blame.

use rustc_hash::FxHashSet;

use super::Emitter;
use crate::ir::{Definition, Expr, ExprId, Members};
use crate::json_schema::fault::{Fault, Outcome};
use crate::json_schema::sets::{Conflict, SetId, Sets};
use crate::json_schema::value::Value;
use crate::work::deeper;
use crate::{GrammarError, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Finding {
    Unseen,
    Open,
    NoText,
    Text,
}

/// Looks for one text of an expression. It stops at the first, so it mostly visits little.
struct Search<'s, 'a> {
    sets: &'s mut Sets<'a>,
    definition: &'s Definition,
    doubtful: &'s [ExprId],
    findings: Vec<Finding>,
    met_cycle: bool,
    found_text: bool,
}

impl Search<'_, '_> {
    /// A verdict of no text that rested on an open expression holds only once a whole pass has
    /// found nothing new.
    fn has_text(&mut self, id: ExprId) -> Result<bool> {
        loop {
            (self.met_cycle, self.found_text) = (false, false);
            let verdict = self.visit(id)?;
            if verdict || !(self.met_cycle && self.found_text) {
                return Ok(verdict);
            }
            self.sets.meter.spend(self.findings.len() / 64)?;
            let doubted = self.findings.iter_mut().filter(|finding| **finding == Finding::NoText);
            doubted.for_each(|finding| *finding = Finding::Unseen);
        }
    }

    fn visit(&mut self, id: ExprId) -> Result<bool> {
        let finding = self.findings[id.0 as usize];
        if finding != Finding::Unseen {
            self.met_cycle |= finding == Finding::Open;
            return Ok(finding == Finding::Text);
        }
        self.sets.meter.spend(1)?;
        self.findings[id.0 as usize] = Finding::Open;
        let definition = self.definition;
        let verdict = match &definition[id] {
            Expr::Terminal(terminal) if self.doubtful.binary_search(&id).is_ok() => {
                !self.sets.matches_nothing(terminal)?
            }
            Expr::Sequence(parts) => !self.any_is(false, parts.iter().copied())?,
            Expr::Choice(options) => self.any_is(true, options.iter().copied())?,
            Expr::Repeat { body, min, .. } => *min == 0 || self.visit(*body)?,
            Expr::Members(members) => self.has_list(members)?,
            Expr::Call(rule) => deeper(|| self.visit(definition[*rule].body))?,
            _ => true,
        };
        self.found_text |= verdict;
        self.findings[id.0 as usize] = if verdict { Finding::Text } else { Finding::NoText };
        Ok(verdict)
    }

    fn any_is(&mut self, verdict: bool, ids: impl Iterator<Item = ExprId>) -> Result<bool> {
        for id in ids {
            if self.visit(id)? == verdict {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn has_list(&mut self, members: &Members) -> Result<bool> {
        let declared = members.declared.iter().filter(|it| it.required).map(|it| it.value);
        let others = members.others.iter().filter(|it| it.required).map(|it| it.value);
        if self.any_is(false, declared.chain(others))? {
            return Ok(false);
        }
        let mut missing = members.min;
        for member in members.declared.iter().take_while(|_| members.min > 0) {
            missing -= u32::from(missing > 0 && self.visit(member.value)?);
        }
        Ok(missing == 0 || self.any_is(true, members.others.iter().map(|it| it.value))?)
    }
}

impl<'a> Emitter<'_, 'a> {
    /// Fails if `whole`, which was written for `root`, has no text.
    pub(super) fn check_satisfiable(&mut self, whole: ExprId, root: SetId) -> Outcome<'a, ()> {
        if self.has_text(whole)? {
            return Ok(());
        }
        let (mut set, mut at, mut key) = (root, self.sets.source(root), None);
        let (mut visited, mut parent) = (FxHashSet::default(), root);
        let cause = loop {
            set = self.sets.resolve(set)?;
            if !visited.insert(set) {
                break "every value would have to hold another one, without end; \
                       make that part optional"
                    .into();
            }
            let Some(inner) = self.empty_part(set)? else {
                let evident =
                    [self.sets.source(set), at].into_iter().flatten().find_map(evident_cause);
                let keywords = match self.sets.contradiction(set)? {
                    None => self.sets.contradiction(parent)?,
                    found => found,
                };
                break match (evident, key, keywords) {
                    (Some(cause), ..) => cause,
                    (_, Some(key), keywords) => format!(
                        "the key \"{key}\" is required, but can have no value{}; \
                         allow it one, or make it optional",
                        keywords.map(|keywords| format!(", since {keywords}")).unwrap_or_default()
                    ),
                    (.., Some(keywords)) => format!("{keywords}; loosen the schema"),
                    _ => "its keywords contradict each other; loosen one of them".into(),
                };
            };
            parent = set;
            key = Some(GrammarError::excerpt(&inner.key)).filter(|key| !key.is_empty());
            (set, at) = (inner.value, self.sets.source(inner.value).or(at));
        };
        Err(Fault {
            error: GrammarError::invalid(format!("no value satisfies this schema: {cause}")),
            at,
        })
    }

    fn has_text(&mut self, id: ExprId) -> Result<bool> {
        let definition = self.builder.definition();
        self.sets.meter.spend(definition.exprs.len() / 256)?;
        let findings = vec![Finding::Unseen; definition.exprs.len()];
        let (sets, doubtful) = (&mut *self.sets, &self.doubtful);
        Search { sets, definition, doubtful, findings, met_cycle: false, found_text: false }
            .has_text(id)
    }

    /// A part without a value that the values of `set` must have. An item's key is empty.
    fn empty_part(&mut self, set: SetId) -> Outcome<'a, Option<Conflict<'a>>> {
        let form = self.sets.form(set)?;
        let properties = form.objects.iter().take(1).flat_map(|shape| &shape.properties);
        let members = properties.filter(|it| it.required).map(|it| (it.key.clone(), it.value));
        let items = form.arrays.iter().take(1).flat_map(|shape| {
            shape.prefix.iter().chain([&shape.rest]).take(shape.count.min as usize)
        });
        let items = items.filter(|&&item| item != SetId::NOTHING).map(|&item| ("".into(), item));
        for (key, value) in members.chain(items) {
            let written = self.value(value, "")?;
            if !self.has_text(written)? {
                return Ok(Some(Conflict { key, value }));
            }
        }
        Ok(self.sets.conflicts.get(&set).cloned())
    }
}

/// A contradiction that can be read off one subschema.
fn evident_cause(schema: &Value) -> Option<String> {
    let is_empty =
        |keyword: &&str| schema.get(keyword).and_then(Value::as_array).is_some_and(<[_]>::is_empty);
    if let Some(keyword) = ["enum", "type", "anyOf", "oneOf"].into_iter().find(is_empty) {
        return Some(format!("its {keyword} is an empty list; add an entry"));
    }
    let bounds = [
        ("minimum", "maximum"),
        ("minLength", "maxLength"),
        ("minItems", "maxItems"),
        ("minContains", "maxContains"),
        ("minProperties", "maxProperties"),
    ];
    bounds.iter().find_map(|(low, high)| {
        let bound = |keyword| schema.get(keyword)?.as_number()?.parse::<f64>().ok();
        let (least, most) = (bound(low)?, bound(high)?);
        (least > most).then(|| {
            format!("its {low} is above its {high} ({least} > {most}); correct one of them")
        })
    })
}
