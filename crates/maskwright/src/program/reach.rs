//! Finds which expressions match anything, once the vocabulary has had its say.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use maskwright_grammar::Grammar;
use maskwright_grammar::ir::{Definition, Expr, ExprId, Members, Other};
use maskwright_grammar::regular::{Spelling, Terminal};
use maskwright_grammar::work::{Meter, deeper};
use rustc_hash::{FxHashMap, FxHashSet};

use super::resolve::{self, Names, Piece};
use super::{Text, TextId};
use crate::Result;
use crate::tables::Cache;

/// The least that an expression matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Nothing,
    Something,
    Empty,
}

impl Reach {
    fn something_if(matches: bool) -> Self {
        if matches { Self::Something } else { Self::Nothing }
    }
}

pub(super) struct Analysis<'a> {
    pub cache: &'a Cache,
    pub names: Names,
    pub texts: Vec<Text>,
    pub meter: Meter,
    text_ids: FxHashMap<(&'a Terminal, bool), (TextId, Reach)>,
    grammars: FxHashMap<*const Definition, Rc<[Reach]>>,
}

impl<'a> Analysis<'a> {
    pub fn new(cache: &'a Cache, names: Names) -> Self {
        let (texts, text_ids, grammars) = Default::default();
        Self { cache, names, texts, meter: Meter::mask(&cache.limits), text_ids, grammars }
    }

    pub fn has_token(&self, name: &str) -> bool {
        self.names == Names::Spellings || self.cache.vocabulary.find(name.as_bytes()).is_some()
    }

    pub fn text(&mut self, terminal: &'a Terminal, is_last: bool) -> Result<(TextId, Reach)> {
        if let Some(&known) = self.text_ids.get(&(terminal, is_last)) {
            return Ok(known);
        }
        self.meter.spend(100)?;
        // A count is cheap only where a token cannot both pass the bound and leave the terminal.
        let is_delimited = terminal.spelling != Spelling::Utf8;
        let mut lifted = if is_last || is_delimited {
            terminal.with_repetition_as_length()
        } else {
            terminal.clone()
        };
        // Without a vocabulary there is no telling how many tokens a text takes.
        lifted.max_tokens.take_if(|_| self.names == Names::Spellings);
        let (automaton, window) = (self.cache.automaton(&lifted)?, lifted.window());
        let start = automaton.state(automaton.start());
        let reach = match automaton.fits(automaton.start(), window)? {
            true if start.accepting && window.min == 0 => Reach::Empty,
            fits => Reach::something_if(fits),
        };
        let has_letters = b"ab".iter().all(|&byte| self.cache.vocabulary.alphabet().contains(byte));
        let is_endless =
            is_delimited && has_letters && lifted.language.is_any_text() && window.max == u32::MAX;
        let id = TextId(self.texts.len() as u32);
        self.texts.push(Text {
            start: automaton.start(),
            first: start.first,
            may_be_empty: start.accepting && window.min == 0,
            automaton,
            window,
            counts_tokens: lifted.max_tokens.is_some(),
            is_last,
            is_endless,
        });
        self.text_ids.insert((terminal, is_last), (id, reach));
        Ok((id, reach))
    }

    pub fn literal(&self, text: &[u8]) -> Reach {
        let alphabet = self.cache.vocabulary.alphabet();
        if text.is_empty() {
            Reach::Empty
        } else {
            Reach::something_if(text.iter().all(|&byte| alphabet.contains(byte)))
        }
    }

    /// The reach of each expression of `grammar`, as a least fixed point.
    pub fn grammar(&mut self, grammar: &'a Grammar) -> Result<Rc<[Reach]>> {
        let definition = grammar.definition();
        if let Some(known) = self.grammars.get(&std::ptr::from_ref(definition)) {
            return Ok(known.clone());
        }
        let mut reaches = vec![Reach::Nothing; definition.exprs.len()];
        let mut changed = Vec::new();
        for (index, expr) in definition.exprs.iter().enumerate() {
            reaches[index] = deeper(|| self.expr(definition, expr, &reaches))?;
            if matches!(expr, Expr::Call(rule) if definition[*rule].body.0 as usize >= index) {
                changed.push(Reverse(index));
            }
        }
        if !changed.is_empty() {
            self.settle(definition, &mut reaches, changed.into())?;
        }
        let reaches: Rc<[Reach]> = reaches.into();
        self.grammars.insert(definition, reaches.clone());
        Ok(reaches)
    }

    /// Evaluates `stale` expressions again, and then whatever uses one that changed.
    fn settle(
        &mut self,
        definition: &'a Definition,
        reaches: &mut [Reach],
        mut stale: BinaryHeap<Reverse<usize>>,
    ) -> Result<()> {
        let mut uses = Vec::new();
        for (user, expr) in definition.exprs.iter().enumerate() {
            for_each_operand(definition, expr, |operand| uses.push((operand.0 as usize, user)));
        }
        uses.sort_unstable();
        while let Some(Reverse(index)) = stale.pop() {
            while stale.peek() == Some(&Reverse(index)) {
                stale.pop();
            }
            let reach = self.expr(definition, &definition.exprs[index], reaches)?;
            if std::mem::replace(&mut reaches[index], reach) != reach {
                let users = uses[uses.partition_point(|pair| pair.0 < index)..]
                    .iter()
                    .take_while(|pair| pair.0 == index);
                stale.extend(users.map(|pair| Reverse(pair.1)));
            }
        }
        Ok(())
    }

    fn expr(
        &mut self,
        definition: &'a Definition,
        expr: &'a Expr,
        reaches: &[Reach],
    ) -> Result<Reach> {
        let of = |id: &ExprId| reaches[id.0 as usize];
        self.meter.spend(if let Expr::Sequence(parts) | Expr::Choice(parts) = expr {
            1 + parts.len() / 8
        } else {
            1
        })?;
        Ok(match expr {
            Expr::Literal(text) => self.literal(text.as_bytes()),
            Expr::Terminal(terminal) => self.text(terminal, false)?.1,
            Expr::Token(set) if self.names == Names::Spellings => {
                Reach::something_if(set.negated || !set.names.is_empty())
            }
            // An unknown name is an error only if it is lowered: it may be in a branch not taken.
            Expr::Token(set) => Reach::something_if(
                resolve::tokens(set, &self.cache.vocabulary)
                    .map_or(true, |set| set.iter().next().is_some()),
            ),
            Expr::Markup(markup) => resolve::pieces(markup, &self.cache.vocabulary)
                .into_iter()
                .fold(Reach::Empty, |reach, piece| {
                    reach.min(if let Piece::Text(text) = piece {
                        self.literal(text)
                    } else {
                        Reach::Something
                    })
                }),
            Expr::IfToken { name, present, absent } => {
                of(if self.has_token(name) { present } else { absent })
            }
            Expr::Sequence(parts) => parts.iter().map(of).min().unwrap_or(Reach::Empty),
            Expr::Choice(options) => options.iter().map(of).max().unwrap_or(Reach::Nothing),
            Expr::Repeat { min, max: Some(max), .. } if min > max => Reach::Nothing,
            Expr::Repeat { min: 0, .. } | Expr::Mark(_) => Reach::Empty,
            Expr::Repeat { body, .. } => of(body),
            Expr::Members(members) => self.members(members, reaches)?,
            Expr::Call(rule) => of(&definition[*rule].body),
            Expr::Embed(grammar) => self.grammar(grammar)?[grammar.definition().root.0 as usize],
        })
    }

    fn members(&mut self, members: &'a Members, reaches: &[Reach]) -> Result<Reach> {
        self.meter.spend(members.declared.len())?;
        let (mut required, mut usable) = (0, 0);
        for key in &members.declared {
            let is_usable = reaches[key.value.0 as usize] != Reach::Nothing
                && self.literal(key.key.as_bytes()) != Reach::Nothing;
            if key.required && !is_usable {
                return Ok(Reach::Nothing);
            }
            required += usize::from(key.required);
            usable += usize::from(is_usable);
        }
        let wanted = (members.min as usize).saturating_sub(usable);
        let mut undeclared = Some(FxHashSet::default());
        for other in members.others.iter().filter(|other| other.required || wanted > 0) {
            let keys = self.undeclared_keys(
                members,
                other,
                reaches,
                if members.distinct { wanted } else { 0 },
            )?;
            if other.required && keys.as_ref().is_some_and(Vec::is_empty) {
                return Ok(Reach::Nothing);
            }
            required += usize::from(other.required);
            match (keys.filter(|keys| members.distinct || keys.is_empty()), &mut undeclared) {
                (Some(keys), Some(all)) => all.extend(keys),
                _ => undeclared = None,
            }
        }
        let fewest = required.max(members.min as usize);
        let has_keys = undeclared.is_none_or(|keys| keys.len() >= wanted);
        Ok(if fewest == 0 {
            Reach::Empty
        } else {
            Reach::something_if(has_keys && fewest <= most_members(members, reaches) as usize)
        })
    }

    /// The keys that members of a class can have, or `None` if there are more than `enough`.
    pub fn undeclared_keys(
        &mut self,
        members: &Members,
        other: &'a Other,
        reaches: &[Reach],
        enough: usize,
    ) -> Result<Option<Vec<Vec<u8>>>> {
        let (id, reach) = self.text(&other.key, false)?;
        let text = &self.texts[id.0 as usize];
        if reach == Reach::Nothing || reaches[other.value.0 as usize] == Reach::Nothing {
            return Ok(Some(Vec::new()));
        }
        if text.is_endless {
            return Ok(None);
        }
        let Some(mut keys) =
            text.automaton.words_within(text.window, enough + members.declared.len())?
        else {
            return Ok(None);
        };
        let declared: FxHashSet<_> =
            members.declared.iter().map(|key| key.key.as_bytes()).collect();
        keys.retain(|key| !declared.contains(&key[..]));
        Ok(Some(keys))
    }
}

pub(super) fn most_members(members: &Members, reaches: &[Reach]) -> u32 {
    let most = members.max.unwrap_or(u32::MAX);
    if reaches[members.separator.0 as usize] == Reach::Nothing { most.min(1) } else { most }
}

fn for_each_operand(definition: &Definition, expr: &Expr, mut visit: impl FnMut(ExprId)) {
    match expr {
        Expr::Literal(_)
        | Expr::Terminal(_)
        | Expr::Token(_)
        | Expr::Markup(_)
        | Expr::Mark(_)
        | Expr::Embed(_) => {}
        Expr::IfToken { present, absent, .. } => [*present, *absent].into_iter().for_each(visit),
        Expr::Sequence(parts) | Expr::Choice(parts) => parts.iter().copied().for_each(visit),
        Expr::Repeat { body, .. } => visit(*body),
        Expr::Call(rule) => visit(definition[*rule].body),
        Expr::Members(members) => {
            let values = members
                .declared
                .iter()
                .map(|key| key.value)
                .chain(members.others.iter().map(|other| other.value));
            values.chain([members.separator]).for_each(visit);
        }
    }
}
