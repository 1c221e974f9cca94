//! The recognizer. It only ever makes items that can be finished, so an output is a prefix of the
//! language exactly when its last set of items is not empty.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use maskwright_grammar::Grammar;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::lower::{Lowered, Symbol};
use crate::members::{List, Next, Progress};
use crate::spelled::Place;
use crate::{Kind, Tokens};

/// How far into its symbol an item is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Dot {
    Start,
    Done,
    /// A production, and the parts of it that are behind.
    Production(usize, usize),
    /// A place, and the tokens that have ended with a part of the text in them.
    Text(Place, u32),
    /// At a list's start or after a member.
    AfterMember(Rc<Progress>),
    BeforeMember(Rc<Progress>),
    /// A class, and the key so far.
    Key(Rc<Progress>, usize, Place, Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Item {
    symbol: usize,
    dot: Dot,
    /// The set in which the symbol began.
    origin: usize,
}

impl Item {
    fn at(&self, dot: Dot) -> Self {
        Self { dot, ..*self }
    }
}

/// Where an item can go, at once or past a symbol.
type Moves = Vec<(Option<usize>, Dot)>;

#[derive(Default)]
struct Set {
    /// The items that can take a byte or a token.
    scanners: Vec<Item>,
    /// A symbol that begins here, and what its user becomes once it is done.
    waiting: FxHashMap<usize, Vec<Item>>,
    complete: bool,
}

/// An output so far.
#[derive(Clone)]
pub struct Parse {
    sets: Vec<Rc<Set>>,
    finished: bool,
    /// Whether a mark must be read, as a byte must. Otherwise it is the empty text.
    reads_marks: bool,
}

impl Parse {
    fn last(&self) -> &Set {
        &self.sets[self.sets.len() - 1]
    }

    /// Whether the output is a whole text of the grammar.
    pub fn is_complete(&self) -> bool {
        self.last().complete
    }

    /// Whether it has ended with a stop token.
    pub fn is_finished(&self) -> bool {
        self.finished
    }
}

/// Decides which tokens a grammar allows.
pub struct Oracle<'a> {
    grammar: Lowered,
    tokens: &'a Tokens,
    /// The moves of lists, each of which takes a search.
    known_moves: RefCell<FxHashMap<(usize, Dot), Moves>>,
    items_made: Cell<usize>,
}

impl<'a> Oracle<'a> {
    /// `None` if the grammar is too large for naive methods, or names an unknown token.
    pub fn new(grammar: &Grammar, tokens: &'a Tokens) -> Option<Self> {
        Some(Self {
            grammar: Lowered::new(grammar, tokens)?,
            tokens,
            known_moves: RefCell::default(),
            items_made: Cell::new(0),
        })
    }

    /// The empty output, or `None` if the vocabulary can write no text of the grammar.
    pub fn start(&self) -> Option<Parse> {
        self.start_parse(false)
    }

    fn start_parse(&self, reads_marks: bool) -> Option<Parse> {
        let mut parse = Parse { sets: Vec::new(), finished: false, reads_marks };
        let items = self.begin(self.grammar.root, 0);
        self.push(&mut parse, items).then_some(parse)
    }

    /// The output after the token `id`, if it is allowed.
    pub fn accept(&self, parse: &Parse, id: u32) -> Option<Parse> {
        let (kind, bytes) = self.tokens.entries.get(id as usize)?;
        if parse.finished {
            return (*kind == Kind::Stop).then(|| parse.clone());
        }
        let names_it = |item: &&Item| matches!(&self.grammar.symbols[item.symbol], Symbol::Tokens(ids) if ids.contains(&id));
        let mut items: Vec<_> =
            parse.last().scanners.iter().filter(names_it).map(|item| item.at(Dot::Done)).collect();
        let mut next = parse.clone();
        if let (Kind::Ordinary, Some((&last, others))) = (kind, bytes.split_last())
            && self.push_bytes(&mut next, others)
        {
            items.extend(
                self.scan(next.last(), last).into_iter().filter_map(|item| self.end_token(item)),
            );
        }
        let alive = self.push(&mut next, items);
        if *kind != Kind::Stop {
            return alive.then_some(next);
        }
        if !next.is_complete() {
            next = parse.is_complete().then(|| parse.clone())?;
        }
        Some(Parse { finished: true, ..next })
    }

    /// The output after `bytes`, if they are allowed. They count as no token.
    pub fn accept_bytes(&self, parse: &Parse, bytes: &[u8]) -> Option<Parse> {
        let mut next = parse.clone();
        self.push_bytes(&mut next, bytes).then_some(next)
    }

    /// Whether some parse of the finished output `ids` passes exactly these marks, each a label and
    /// an offset in bytes. The marks are read as symbols, at each place where they could stand.
    pub fn has_parse_with(&self, ids: &[u32], marks: &[(u32, usize)]) -> bool {
        // Each way is a parse and the number of marks that it has read.
        type Ways = Vec<(Parse, usize)>;
        let advance = |(parse, read): &(Parse, usize), items: Vec<Item>| {
            let mut next = parse.clone();
            self.push(&mut next, items).then_some((next, *read))
        };
        let past = |parse: &Parse, is_wanted: &dyn Fn(&Symbol) -> bool| {
            let scanners = parse.last().scanners.iter();
            let wanted = scanners.filter(|item| is_wanted(&self.grammar.symbols[item.symbol]));
            Vec::from_iter(wanted.map(|item| item.at(Dot::Done)))
        };
        let with_marks = |mut ways: Ways, offset: usize| {
            for (index, &(label, _)) in marks.iter().enumerate().filter(|it| it.1.1 == offset) {
                let is_it = |symbol: &Symbol| matches!(symbol, Symbol::Mark(its) if *its == label);
                let due = ways.iter().filter(|way| way.1 == index);
                let after =
                    Vec::from_iter(due.filter_map(|way| advance(way, past(&way.0, &is_it))));
                ways.extend(after.into_iter().map(|(parse, _)| (parse, index + 1)));
            }
            ways
        };
        let mut ways = with_marks(Vec::from_iter(self.start_parse(true).map(|it| (it, 0))), 0);
        let mut offset = 0;
        for id in ids {
            let (kind, bytes) = &self.tokens.entries[*id as usize];
            let names_it =
                |symbol: &Symbol| matches!(symbol, Symbol::Tokens(ids) if ids.contains(id));
            let by_name =
                Vec::from_iter(ways.iter().filter_map(|way| advance(way, past(&way.0, &names_it))));
            match kind {
                Kind::Stop => {}
                Kind::Special => ways.clear(),
                Kind::Ordinary => {
                    for (index, &byte) in bytes.iter().enumerate() {
                        let read = |way: &(Parse, usize)| {
                            let items = self.scan(way.0.last(), byte).into_iter();
                            let end = |item| {
                                if index + 1 == bytes.len() {
                                    self.end_token(item)
                                } else {
                                    Some(item)
                                }
                            };
                            advance(way, items.filter_map(end).collect())
                        };
                        offset += 1;
                        ways = with_marks(ways.iter().filter_map(read).collect(), offset);
                    }
                }
            }
            ways.extend(with_marks(by_name, offset));
        }
        ways.iter().any(|(parse, read)| parse.is_complete() && *read == marks.len())
    }

    /// A measure of the work done so far.
    pub fn items_made(&self) -> usize {
        self.items_made.get()
    }

    /// The ids that are allowed next.
    pub fn mask(&self, parse: &Parse) -> Vec<u32> {
        (0..self.tokens.size() as u32).filter(|&id| self.accept(parse, id).is_some()).collect()
    }

    fn push_bytes(&self, parse: &mut Parse, bytes: &[u8]) -> bool {
        bytes.iter().all(|&byte| {
            let items = self.scan(parse.last(), byte);
            self.push(parse, items)
        })
    }

    /// Counts a token against `max_tokens`. What is left of the text must fit one byte to a token.
    fn end_token(&self, item: Item) -> Option<Item> {
        if let (Symbol::Terminal(spelled), Dot::Text(place, used)) =
            (&self.grammar.symbols[item.symbol], &item.dot)
            && let Some(most) = spelled.terminal.max_tokens
        {
            let fits = spelled.finishes_within(place, most - used - 1);
            return fits.then(|| item.at(Dot::Text(place.clone(), used + 1)));
        }
        Some(item)
    }

    fn scan(&self, set: &Set, byte: u8) -> Vec<Item> {
        let advance = |item: &Item| match (&self.grammar.symbols[item.symbol], &item.dot) {
            (Symbol::Byte(wanted), _) => (*wanted == byte).then_some(Dot::Done),
            (Symbol::Terminal(spelled), Dot::Text(place, used))
                if spelled.terminal.max_tokens != Some(*used) =>
            {
                Some(Dot::Text(spelled.step(place, byte)?, *used))
            }
            (Symbol::List(list), Dot::Key(progress, class, place, key)) => {
                let (place, key) =
                    (list.others[*class].0.step(place, byte)?, [&key[..], &[byte]].concat());
                list.may_become_free(progress, *class, &place, &key)
                    .then(|| Dot::Key(progress.clone(), *class, place, key))
            }
            _ => None,
        };
        set.scanners.iter().filter_map(|item| Some(item.at(advance(item)?))).collect()
    }

    fn begin(&self, symbol: usize, origin: usize) -> Vec<Item> {
        let productive = &self.grammar.productive;
        let dots = match &self.grammar.symbols[symbol] {
            _ if !productive[symbol] => Vec::new(),
            Symbol::Byte(_) | Symbol::Tokens(_) | Symbol::Mark(_) => vec![Dot::Start],
            Symbol::Terminal(_) => vec![Dot::Text(Place::default(), 0)],
            Symbol::List(_) => vec![Dot::AfterMember(Rc::default())],
            Symbol::Productions(all) => {
                let usable =
                    (0..all.len()).filter(|&index| all[index].iter().all(|&part| productive[part]));
                usable.map(|index| Dot::Production(index, 0)).collect()
            }
        };
        dots.into_iter().map(|dot| Item { symbol, dot, origin }).collect()
    }

    /// Appends the set of `pending` and all that follows from it. False if there is nothing in it.
    fn push(&self, parse: &mut Parse, mut pending: Vec<Item>) -> bool {
        let (here, alive) = (parse.sets.len(), !pending.is_empty());
        let (mut set, mut seen) = (Set::default(), FxHashSet::default());
        while let Some(item) = pending.pop() {
            if !seen.insert(item.clone()) {
                continue;
            }
            if item.dot == Dot::Done {
                set.complete |= item.symbol == self.grammar.root && item.origin == 0;
                let origin = parse.sets.get(item.origin).map_or(&set, |origin| origin);
                let users = origin.waiting.get(&item.symbol).into_iter().flatten();
                pending.extend(users.filter(|user| !seen.contains(*user)).cloned());
                continue;
            }
            if matches!(self.grammar.symbols[item.symbol], Symbol::Mark(_)) && !parse.reads_marks {
                pending.push(item.at(Dot::Done));
            }
            if matches!(item.dot, Dot::Start | Dot::Text(..) | Dot::Key(..)) {
                set.scanners.push(item.clone());
            }
            for (callee, dot) in self.moves(&item) {
                let Some(symbol) = callee else {
                    pending.push(item.at(dot));
                    continue;
                };
                let matched_empty = seen.contains(&Item { symbol, dot: Dot::Done, origin: here });
                pending.extend(matched_empty.then(|| item.at(dot.clone())));
                let users = set.waiting.entry(symbol).or_default();
                if users.is_empty() {
                    pending.extend(self.begin(symbol, here));
                }
                users.push(item.at(dot));
            }
        }
        self.items_made.set(self.items_made.get() + seen.len());
        parse.sets.push(Rc::new(set));
        alive
    }

    fn moves(&self, item: &Item) -> Moves {
        match (&self.grammar.symbols[item.symbol], &item.dot) {
            (Symbol::Productions(all), &Dot::Production(index, behind)) => {
                match all[index].get(behind) {
                    Some(&part) => vec![(Some(part), Dot::Production(index, behind + 1))],
                    None => vec![(None, Dot::Done)],
                }
            }
            (Symbol::Terminal(spelled), Dot::Text(place, _)) if spelled.is_final(place) => {
                vec![(None, Dot::Done)]
            }
            (Symbol::List(list), dot) => {
                let mut known = self.known_moves.borrow_mut();
                known
                    .entry((item.symbol, dot.clone()))
                    .or_insert_with(|| self.list_moves(list, dot))
                    .clone()
            }
            _ => Vec::new(),
        }
    }

    fn list_moves(&self, list: &List, dot: &Dot) -> Moves {
        let productive = &self.grammar.productive;
        let viable = |progress| {
            list.successors(progress, productive)
                .into_iter()
                .filter(|next| list.can_finish(&next.1, productive))
        };
        match dot {
            Dot::AfterMember(progress) => {
                let separator = (progress.count > 0).then_some(list.separator);
                let more = viable(progress)
                    .next()
                    .map(|_| (separator, Dot::BeforeMember(progress.clone())));
                more.into_iter()
                    .chain(list.may_end(progress).then_some((None, Dot::Done)))
                    .collect()
            }
            Dot::BeforeMember(progress) => viable(progress)
                .map(|(next, after)| match next {
                    Next::Declared(member) => (Some(member), Dot::AfterMember(after.into())),
                    Next::Other(class) => {
                        (None, Dot::Key(progress.clone(), class, Place::default(), Vec::new()))
                    }
                })
                .collect(),
            Dot::Key(progress, class, place, key)
                if list.others[*class].0.is_final(place) && list.is_free(progress, key) =>
            {
                vec![(
                    Some(list.others[*class].1),
                    Dot::AfterMember(list.with_other(progress, *class, key).into()),
                )]
            }
            _ => Vec::new(),
        }
    }
}
