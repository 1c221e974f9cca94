//! Lark, with llguidance's additions, read as a context-free grammar. Only the texts that a lexer
//! splits as the rules do are kept (`lexer`).

mod bundled;
mod inline;
mod lexer;
mod literal;
mod lookarounds;
mod syntax;

use rustc_hash::FxHashMap;

use crate::fuse::{Node, NodeId, RuleIndex, Rules, Scanner, Trim};
use crate::work::deeper;
use crate::{Grammar, GrammarError, Limits, Result};
use lexer::{Atom, Rank};
use literal::Text;
use lookarounds::Composer;
use syntax::{Item, ItemId, Syntax, is_terminal};

/// The steps that a rule costs, so that a template which expands forever is stopped early.
const RULE_STEPS: usize = 20;
/// More strings than this in one choice are a list of values, not of keywords or operators.
const MOST_SEPARATE_STRINGS: usize = 64;

impl Grammar {
    /// The texts of the rule `start` of a Lark grammar, as far as a lexer splits them into the
    /// terminals that the rules call for.
    ///
    /// In a grammar with the line `%longest_match false`, a terminal may end wherever its pattern
    /// allows.
    pub fn lark(text: &str, limits: &Limits) -> Result<Self> {
        let scanner = Scanner::new(text, limits)?;
        let refusals = scanner.refusals.clone();
        refusals.conclude(Syntax::read(scanner).and_then(|syntax| {
            let (calls, texts, sources, atoms, with_gaps, pending) = Default::default();
            let (gap, longest_match) = (Rules::EMPTY, syntax.longest_match);
            let mut resolver =
                Resolver { syntax, gap, calls, texts, sources, atoms, with_gaps, pending };
            let root = resolver.grammar()?;
            let (mut rules, mut root) = (resolver.syntax.rules, root);
            let mut atoms = resolver.atoms;
            for (&node, text) in
                resolver.sources.iter().filter(|it| longest_match && it.1.is_string)
            {
                rules.replace(node, literal::without_rare_cases(&text.regex));
            }
            if longest_match || resolver.sources.values().any(|text| text.looks_outside) {
                rules.check(root)?;
                compose(&mut rules, &mut atoms, Composer::new(&resolver.sources, limits))?;
            }
            if longest_match || atoms.values().any(|atom| atom.in_context.is_some()) {
                (rules, root) = lexer::restrict(rules, root, &atoms, longest_match, limits)?;
            }
            rules.into_grammar(root, limits)
        }))
    }
}

/// Reads each terminal that has a lookaround as one pattern, and completes the ranks.
fn compose(
    rules: &mut Rules<'_>,
    atoms: &mut FxHashMap<NodeId, Atom>,
    mut composer: Composer<'_>,
) -> Result<()> {
    let mut composed = Vec::new();
    for (&node, atom) in atoms {
        let summary = composer.summary(rules, node);
        (atom.rank.written, atom.has_pattern) = (summary.written, summary.has_pattern);
        match summary.looks_outside.then(|| composer.compose(rules, node)) {
            Some(Ok((alone, in_context))) => {
                atom.in_context = in_context;
                composed.push((node, alone));
            }
            Some(Err(error)) => rules.refusals.defer(rules.locate(error, atom.at))?,
            None => {}
        }
    }
    // One terminal may be a part of another, so none is replaced until all are read.
    composed.into_iter().for_each(|(node, alone)| rules.replace(node, alone));
    Ok(())
}

/// A rule or a terminal, with the arguments that it has if it is a template.
type Instance<'a> = (&'a str, Vec<NodeId>);

/// Where an item stands.
#[derive(Clone, Copy)]
struct Scope<'s> {
    parameters: &'s [&'s str],
    arguments: &'s [NodeId],
    /// Whether `%ignore` is kept out from between its parts.
    unbroken: bool,
    /// Whether it belongs to a terminal, which is only text.
    terminal: bool,
}

struct Resolver<'a> {
    syntax: Syntax<'a>,
    /// Any run of what `%ignore` names. It stands at the start and after each terminal.
    gap: NodeId,
    calls: FxHashMap<Instance<'a>, NodeId>,
    /// Each text, and each terminal with its gap, is made once, so that a template which passes
    /// one to itself finds the instance again.
    texts: FxHashMap<ItemId, NodeId>,
    with_gaps: FxHashMap<NodeId, NodeId>,
    /// How each text was written.
    sources: FxHashMap<NodeId, Text>,
    /// The terminals that rules and `%ignore` use.
    atoms: FxHashMap<NodeId, Atom>,
    pending: Vec<(Instance<'a>, RuleIndex)>,
}

impl<'a> Resolver<'a> {
    /// Resolves every definition, and returns the root.
    fn grammar(&mut self) -> Result<RuleIndex> {
        let outside = Scope { parameters: &[], arguments: &[], unbroken: true, terminal: true };
        if let Some(&first) = self.syntax.ignored.first() {
            let items = self.syntax.ignored.clone();
            let ignored = self.all(&items, outside)?;
            for (&node, item) in ignored.iter().zip(items) {
                self.atom(node, item).is_ignored = true;
            }
            let (at, rules) = (self.syntax.items[first.0].1, &mut self.syntax.rules);
            let ignored = rules.choice(ignored);
            let (rule, run) = (rules.declare("IGNORED", true), rules.repeat(ignored, 0, None));
            rules.define(rule, run, at);
            self.gap = rules.add(Node::Call(rule));
        }
        let Some(at) = self.syntax.definitions.get("start").map(|start| start.at) else {
            let message = "there is no rule `start`; add `start: ...`";
            return Err(self.syntax.scanner.invalid(0, message));
        };
        // Unused definitions are resolved too, and in order, so that the first mistake is reported.
        let plain = self.syntax.definitions.iter().filter(|(_, known)| known.parameters.is_empty());
        let mut names: Vec<_> = plain.map(|(&name, known)| (known.at, name)).collect();
        names.sort_unstable();
        for (at, name) in names.into_iter().rev() {
            self.call((name, Vec::new()), at)?;
        }
        let start = self.call(("start", Vec::new()), at)?;
        while let Some((instance, rule)) = self.pending.pop() {
            self.define(instance, rule)?;
        }
        let rules = &mut self.syntax.rules;
        match rules[start] {
            Node::Call(rule) if self.gap == Rules::EMPTY => Ok(rule),
            _ => {
                let (root, body) =
                    (rules.declare("root", false), rules.sequence([self.gap, start]));
                rules.define(root, body, at);
                Ok(root)
            }
        }
    }

    fn call(&mut self, instance: Instance<'a>, at: usize) -> Result<NodeId> {
        if let Some(&call) = self.calls.get(&instance) {
            return Ok(call);
        }
        let Syntax { scanner, rules, definitions, .. } = &mut self.syntax;
        let (name, given) = (instance.0, instance.1.len());
        let wanted = definitions.get(name).map(|known| known.parameters.len());
        if wanted != Some(given) {
            let problem = match wanted {
                Some(wanted) => format!("takes {wanted} arguments, not {given}"),
                None if bundled::pattern("common", name).is_some() => {
                    format!("is not defined; add `%import common.{name}`")
                }
                None => "is not defined".into(),
            };
            let error = scanner.invalid(at, format!("`{}` {problem}", GrammarError::excerpt(name)));
            return scanner.refusals.defer(error).map(|()| Rules::EMPTY);
        }
        scanner.spend(RULE_STEPS).map_err(|error| scanner.locate(error, at))?;
        let rule = rules.declare(name, is_terminal(name));
        let call = rules.add(Node::Call(rule));
        self.calls.insert(instance.clone(), call);
        self.pending.push((instance, rule));
        Ok(call)
    }

    fn define(&mut self, (name, arguments): Instance<'a>, rule: RuleIndex) -> Result<()> {
        let definition = self.syntax.definitions[name].clone();
        let terminal = is_terminal(name);
        let unbroken = terminal || definition.options.change_language();
        let scope =
            Scope { parameters: &definition.parameters, arguments: &arguments, unbroken, terminal };
        let bodies = self.all(&definition.bodies, scope)?;
        let suffix = self.all(definition.suffix.as_slice(), scope)?;
        let rules = &mut self.syntax.rules;
        let body = rules.choice(bodies);
        let body = rules.sequence([body].into_iter().chain(suffix));
        let body = definition.options.apply(rules, body);
        if unbroken && !terminal {
            self.atoms
                .insert(body, Atom { at: definition.at, ends_itself: true, ..Atom::default() });
        }
        let body = if unbroken && !terminal { rules.sequence([body, self.gap]) } else { body };
        rules.define(rule, body, definition.at);
        Ok(())
    }

    fn all(&mut self, items: &[ItemId], scope: Scope<'_>) -> Result<Vec<NodeId>> {
        items.iter().map(|&item| deeper(|| self.item(item, scope))).collect()
    }

    fn item(&mut self, id: ItemId, scope: Scope<'_>) -> Result<NodeId> {
        let (item, at) = self.syntax.items[id.0].clone();
        let steps = 1 + scope.parameters.len() / 8;
        self.syntax.scanner.spend(steps).map_err(|error| self.syntax.scanner.locate(error, at))?;
        let unbroken = Scope { unbroken: true, ..scope };
        let atom = match item {
            Item::Text(text) => match self.texts.get(&id) {
                Some(&node) => node,
                None => {
                    let node = match text.looks_outside {
                        // Even if it matches only the empty text, it needs a node of its own.
                        true => self.syntax.rules.add(Node::Text(text.regex.clone())),
                        false => self.syntax.rules.text(text.regex.clone()),
                    };
                    self.sources.insert(node, text);
                    let node = self.closed(node, &[id], at);
                    *self.texts.entry(id).or_insert(node)
                }
            },
            Item::Whole(_, what) if scope.terminal => return Err(self.not_text(what, at)),
            Item::Whole(node, _) => node,
            Item::Name(name, arguments) => {
                if let Some(index) = scope.parameters.iter().position(|&known| known == name) {
                    if !arguments.is_empty() {
                        let message = "a template cannot be a parameter; name it directly";
                        let scanner = &self.syntax.scanner;
                        scanner.refusals.defer(scanner.unsupported(at, message))?;
                    }
                    return Ok(scope.arguments[index]);
                }
                let inner =
                    if is_terminal(name) { Scope { terminal: true, ..unbroken } } else { scope };
                let arguments = self.arguments(&arguments, inner)?;
                let call = self.call((name, arguments), at)?;
                match is_terminal(name) {
                    true => call,
                    false if scope.terminal => return Err(self.not_text("a rule", at)),
                    false => return Ok(call),
                }
            }
            Item::Sequence(items) => {
                let parts = self.all(&items, scope)?;
                let whole = self.syntax.rules.sequence(parts);
                return Ok(if scope.terminal { self.closed(whole, &items, at) } else { whole });
            }
            Item::Choice(items) => return self.choice(items, scope, at),
            Item::Repeat(body, min, max) => {
                let body = deeper(|| self.item(body, scope))?;
                return Ok(self.syntax.rules.repeat(body, min, max));
            }
            Item::Intersection(items) => {
                let operands = self.all(&items, unbroken)?;
                self.syntax.rules.trim(Trim::Intersection, operands, at)
            }
            Item::Complement(operand) => {
                let operands = self.all(&[operand], unbroken)?;
                self.syntax.rules.trim(Trim::Complement, operands, at)
            }
        };
        if scope.unbroken || atom == Rules::EMPTY {
            return Ok(atom);
        }
        self.atom(atom, id);
        let rules = &mut self.syntax.rules;
        Ok(*self.with_gaps.entry(atom).or_insert_with(|| rules.sequence([atom, self.gap])))
    }

    /// A long list of strings is one terminal, since a lexer's work grows with the square of their
    /// number.
    fn choice(&mut self, items: Vec<ItemId>, scope: Scope<'_>, at: usize) -> Result<NodeId> {
        let is_string =
            |item: &ItemId| matches!(&self.syntax.items[item.0].0, Item::Text(it) if it.is_string);
        let (strings, others): (Vec<_>, Vec<_>) = items.iter().copied().partition(is_string);
        if scope.unbroken || !self.syntax.longest_match || strings.len() <= MOST_SEPARATE_STRINGS {
            return self.all(&items, scope).map(|options| self.syntax.rules.choice(options));
        }
        let strings = self.all(&strings, Scope { unbroken: true, ..scope })?;
        let mut options = self.all(&others, scope)?;
        let rules = &mut self.syntax.rules;
        let list = rules.choice(strings);
        options.push(rules.sequence([list, self.gap]));
        let rank = Rank { is_string: true, ..Rank::default() };
        self.atoms.insert(list, Atom { at, rank, ..Atom::default() });
        Ok(rules.choice(options))
    }

    /// Notes that `node`, which stands for `item`, is used as a whole terminal.
    fn atom(&mut self, node: NodeId, item: ItemId) -> &mut Atom {
        let mut atom = Atom { at: self.syntax.items[item.0].1, ..Atom::default() };
        atom.rank.is_string = self.syntax.text(item).is_some_and(|text| text.is_string);
        if let Item::Name(name, _) = self.syntax.items[item.0].0
            && let Some(definition) = self.syntax.definitions.get(name)
        {
            (atom.at, atom.rank.priority) = (definition.at, definition.priority);
            atom.ends_itself = definition.options.change_language();
        }
        self.atoms.entry(node).or_insert(atom)
    }

    /// Arguments are copied to each use, so any that is not one word becomes a rule.
    fn arguments(&mut self, items: &[ItemId], scope: Scope<'_>) -> Result<Vec<NodeId>> {
        let mut arguments = self.all(items, scope)?;
        for (argument, item) in arguments.iter_mut().zip(items) {
            let (item, at) = &self.syntax.items[item.0];
            if !matches!(item, Item::Text(_) | Item::Name(..) | Item::Whole(..)) {
                let rule = self.syntax.rules.declare("argument", false);
                self.syntax.rules.define(rule, *argument, *at);
                *argument = self.syntax.rules.add(Node::Call(rule));
            }
        }
        Ok(arguments)
    }

    /// Ends `node` at its first closer if `items` spell a lazy run and then one, as `/".*?"/` does.
    fn closed(&mut self, node: NodeId, items: &[ItemId], at: usize) -> NodeId {
        let text = |item: &ItemId| self.syntax.text(*item);
        // A lazy part that has its own closer is already cut short.
        let is_open = |text: &Text| text.lazy && (items.len() == 1 || !text.has_closer());
        let lazy = items.iter().filter_map(text).any(is_open);
        if lazy && items.last().and_then(text).is_some_and(Text::has_closer) {
            return self.syntax.rules.trim(Trim::Shortest, vec![node], at);
        }
        node
    }

    fn not_text(&self, what: &str, at: usize) -> GrammarError {
        let message =
            format!("{what} cannot stand in a terminal or `%ignore`; use a lowercase rule");
        self.syntax.scanner.invalid(at, message)
    }
}
