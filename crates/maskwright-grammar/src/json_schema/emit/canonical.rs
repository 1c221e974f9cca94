//! Spells sets of values as regular languages in which each value has just one text, so that the
//! engine can tell the items of a `uniqueItems` array apart by their bytes.
//!
//! Scalars have a canonical spelling. Declared keys may be reordered, which the engine sees through.
//! No regular language can keep arbitrary keys apart or match nested brackets, so undeclared keys
//! and recursion are cut down to a safe subset: see [`Speller::is_subset`].

use rustc_hash::FxHashMap;

use super::Emitter;
use super::key_orders::{KeyOrders, Slot};
use super::scalars::{keywords, quoted};
use crate::json_escaped::Escaper;
use crate::json_schema::KeyOrder;
use crate::json_schema::fault::Outcome;
use crate::json_schema::sets::{ArrayShape, Form, KeyRule, ObjectShape, Rank, SetId, Text, Types};
use crate::regular::{Alphabet, Automaton, Escapes, GraphState, Regex, Spelling, Terminal, Window};
use crate::work::deeper;

/// A nested unique array lists its possible items one by one if there are at most this many.
const MOST_LISTED_ITEMS: usize = 256;
/// The largest [`Regex::size`] of an item, which the cache may have to compare node by node.
/// "Any value" in full detail takes 850,000.
const LARGEST_ITEM: usize = 1_000_000;

/// How much of what has no canonical spelling is kept. Each step down shrinks the language.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Detail {
    /// As `Least`, and an optional key holds no array or object.
    Bare,
    /// No recursion, and no undeclared key beside declared ones.
    Least,
    /// One level of recursion, and one undeclared key in any object.
    Less,
    /// Two levels, so that any value nests three deep, and several keys in the outermost map.
    Full,
}

impl Detail {
    /// How often a schema may come up again within itself.
    fn recurrences(self) -> usize {
        match self {
            Self::Bare | Self::Least => 0,
            Self::Less => 1,
            Self::Full => 2,
        }
    }
}

/// The separators between members and after a key.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub comma: &'static str,
    pub colon: &'static str,
}

/// The members that an object of one shape may have.
struct Members<'a> {
    /// For each key that any shape at this place names: its values, whether it is required, and
    /// whether later keys must wait for it.
    named: Vec<(SetId, bool, bool)>,
    classes: Vec<KeyRule>,
    shape: ObjectShape<'a>,
}

pub(super) struct Speller<'s, 'e, 'a> {
    emitter: &'s mut Emitter<'e, 'a>,
    style: Style,
    detail: Detail,
    escaper: Escaper,
    /// The sets of the arrays and objects around the current place.
    path: Vec<Vec<SetId>>,
    known: FxHashMap<(Vec<SetId>, usize, bool, bool), Vec<Regex>>,
    recurrences: usize,
    /// Whether a map is being spelled further out. Only the outermost one may have several keys.
    is_in_map: bool,
    /// Whether some valid value was left without a text.
    pub is_subset: bool,
    /// Whether the language passed [`LARGEST_ITEM`], so that spelling was given up.
    pub is_too_large: bool,
    may_reorder: bool,
    /// Whether some object has its keys in several orders.
    pub is_reordered: bool,
    /// Whether some object was left with one order, though the options allow others.
    pub lacks_orders: bool,
}

impl<'s, 'e, 'a> Speller<'s, 'e, 'a> {
    pub fn new(
        emitter: &'s mut Emitter<'e, 'a>,
        style: Style,
        detail: Detail,
        may_reorder: bool,
    ) -> Self {
        let (escaper, path, known) = Default::default();
        Self {
            emitter,
            style,
            detail,
            escaper,
            path,
            known,
            recurrences: 0,
            is_in_map: false,
            is_subset: false,
            is_too_large: false,
            may_reorder,
            is_reordered: false,
            lacks_orders: false,
        }
    }

    /// The texts of the arrays and objects of each of `sets`. These are all the sets whose values
    /// can stand at one place of an item, since a value in two of them must be spelled alike.
    pub fn containers(&mut self, sets: &[SetId]) -> Outcome<'a, Vec<Regex>> {
        let forms = sets
            .iter()
            .map(|&set| self.emitter.sets.meant_form(set))
            .collect::<Outcome<Vec<_>>>()?;
        let mut place =
            sets.iter().map(|&set| self.emitter.sets.resolve(set)).collect::<Outcome<Vec<_>>>()?;
        place.sort_unstable();
        place.dedup();
        let recurs =
            usize::from(self.path.contains(&place) || (self.is_in_map && place == [SetId::ANY]));
        if self.recurrences + recurs > self.detail.recurrences() || self.is_too_large {
            self.is_subset |=
                forms.iter().any(|form| form.types().has(Types::ARRAY | Types::OBJECT));
            return Ok(vec![Regex::nothing(); sets.len()]);
        }
        self.path.push(place);
        self.recurrences += recurs;
        let arrays: Vec<_> = forms.iter().flat_map(|form| &form.arrays).map(|it| &**it).collect();
        let objects: Vec<_> = forms.iter().flat_map(|form| &form.objects).map(|it| &**it).collect();
        let mut arrays = deeper(|| self.arrays(&arrays))?.into_iter();
        let mut objects = deeper(|| self.objects(&objects))?.into_iter();
        self.recurrences -= recurs;
        self.path.pop();
        let texts = forms.iter().map(|form| {
            let own = arrays.by_ref().take(form.arrays.len());
            any_of(own.chain(objects.by_ref().take(form.objects.len())))
        });
        let texts: Vec<_> = texts.collect();
        self.is_too_large |= texts.iter().any(|text| text.size() > LARGEST_ITEM);
        Ok(texts)
    }

    /// The texts of all values of each of `sets`, by set.
    fn values(&mut self, mut sets: Vec<SetId>) -> Outcome<'a, FxHashMap<SetId, Regex>> {
        self.emitter.sets.meter.spend(16 + 4 * sets.len())?;
        let mut met = rustc_hash::FxHashSet::default();
        sets.retain(|&set| met.insert(set));
        let key = (sets.clone(), self.recurrences, self.is_in_map, self.may_reorder);
        if !sets.is_empty() && !self.known.contains_key(&key) {
            let mut texts = self.containers(&sets)?;
            for (text, &set) in texts.iter_mut().zip(&sets) {
                let form = self.emitter.sets.meant_form(set)?;
                *text = any_of([self.scalars(&form)?, text.clone()]);
            }
            self.known.insert(key.clone(), texts);
        }
        Ok(sets.into_iter().zip(self.known.get(&key).cloned().unwrap_or_default()).collect())
    }

    fn scalars(&mut self, form: &Form<'a>) -> Outcome<'a, Regex> {
        let mut options: Vec<_> = keywords(form.keywords).map(Regex::literal).collect();
        if let Some(numbers) = &form.numbers {
            options.push(self.emitter.number_terminal(numbers, true)?.language);
        }
        let listed = form.strings.listed.iter().filter(|text| self.emitter.is_permitted(text));
        options.extend(listed.map(|text| Regex::literal(&quoted(text))));
        for piece in &form.strings.pieces {
            let terminal =
                self.emitter.string_terminal(piece, Spelling::Json(Escapes::Canonical), None)?;
            options.push(self.in_quotes(&terminal.bounded_language())?);
        }
        Ok(any_of(options))
    }

    fn in_quotes(&mut self, strings: &Regex) -> Outcome<'a, Regex> {
        Ok(enclosed("\"", self.escaper.regex(strings)?, "\""))
    }

    fn arrays(&mut self, shapes: &[&ArrayShape<'a>]) -> Outcome<'a, Vec<Regex>> {
        // What could follow a tuple of fixed length is never written.
        let items = shapes.iter().flat_map(|shape| {
            shape.prefix.iter().chain([&shape.rest]).take(shape.count.max.max(1) as usize)
        });
        // The items of a unique array in here differ only if their texts do.
        let may_reorder = self.may_reorder;
        self.may_reorder &= shapes.iter().all(|shape| shape.unique.is_none());
        let texts = self.values(items.copied().collect());
        self.may_reorder = may_reorder;
        let texts = texts?;
        let mut spelled = Vec::new();
        for shape in shapes {
            let is_unique = shape.unique.is_some_and(|(unique, _)| unique);
            let is_regular = shape.contains.is_empty()
                && shape.unique.is_none_or(|(unique, _)| unique && shape.prefix.is_empty());
            self.is_subset |= !is_regular;
            let items = match (is_regular, is_unique) {
                (false, _) => Regex::nothing(),
                (_, true) => {
                    let slots = self.distinct_items(shape.rest, &texts[&shape.rest])?;
                    self.list(&slots, shape.count)?
                }
                _ => self.items(shape, &texts),
            };
            spelled.push(enclosed("[", items, "]"));
        }
        Ok(spelled)
    }

    fn items(&self, shape: &ArrayShape<'a>, texts: &FxHashMap<SetId, Regex>) -> Regex {
        let item = |index: u32| {
            let comma = Regex::literal(if index == 0 { "" } else { self.style.comma });
            let text = texts.get(&shape.item(index as usize));
            joined(comma, text.cloned().unwrap_or_else(Regex::nothing))
        };
        if shape.prefix.is_empty() && shape.count.min <= 1 && shape.count.most().is_none() {
            // A loop holds one copy of the item, where `item (, item)*` would double with each level.
            let state = |accepting, label, to| GraphState { accepting, edges: vec![(label, to)] };
            let comma = Regex::literal(self.style.comma);
            let items = Regex::graph(vec![state(false, item(0), 1), state(true, comma, 0)]);
            return items.repeat(shape.count.min, Some(1));
        }
        let fixed = (shape.prefix.len().max(1) as u32).min(shape.count.max);
        let Some(further) = shape.count.after(fixed) else { return Regex::nothing() };
        (0..fixed).rev().fold(item(fixed).repeat(further.min, further.most()), |rest, index| {
            joined(item(index), rest).repeat(u32::from(index < shape.count.min), Some(1))
        })
    }

    /// The items of a unique array inside an item. They differ because they come in a fixed order.
    fn distinct_items(&mut self, set: SetId, items: &Regex) -> Outcome<'a, Vec<Slot>> {
        self.is_subset = true;
        let terminal = Terminal::text(items.clone());
        let automaton =
            Automaton::new(&terminal, Alphabet::ALL, &self.emitter.sets.options.limits)?;
        let texts = match automaton.words_within(Window::ANY, MOST_LISTED_ITEMS)? {
            Some(words) => {
                words.iter().map(|it| Regex::literal(&String::from_utf8_lossy(it))).collect()
            }
            None => {
                let strings =
                    initials().map(|initial| Regex::sequence([Regex::literal("\""), initial]));
                let numbers = ('1'..='9').map(|digit| {
                    Regex::sequence([Regex::ranges([(digit, digit)]), Regex::any_text()])
                });
                let mut starts: Vec<_> = strings.chain(numbers).collect();
                starts.retain(|_| self.detail == Detail::Full);
                let form = self.emitter.sets.meant_form(set)?;
                let others = Regex::choice(starts.clone()).complement();
                let scalars = self.scalars(&form)?;
                let starts = starts.into_iter().filter(|_| !scalars.is_nothing());
                let scalars = starts.map(|start| Regex::intersection([scalars.clone(), start]));
                Vec::from_iter(
                    [Regex::intersection([items.clone(), others])].into_iter().chain(scalars),
                )
            }
        };
        Ok(texts
            .into_iter()
            .map(|text| Slot { text, required: false, holds_back: false })
            .collect())
    }

    fn objects(&mut self, shapes: &[&ObjectShape<'a>]) -> Outcome<'a, Vec<Regex>> {
        // One order for the keys of all shapes, so that an object in two of them has one text.
        let mut keys = Vec::<Text<'a>>::new();
        for rank in [Rank::Declared, Rank::Listed, Rank::Mentioned] {
            for property in shapes.iter().flat_map(|shape| &shape.properties) {
                self.emitter.sets.meter.spend(1 + keys.len() / 16)?;
                if property.rank == rank && !keys.contains(&property.key) {
                    keys.push(property.key.clone());
                }
            }
        }
        let all =
            shapes.iter().map(|shape| self.members(shape, &keys)).collect::<Outcome<Vec<_>>>()?;
        let mut slots = Vec::from_iter(all.iter().map(|_| Vec::new()));
        for (index, key) in keys.iter().enumerate() {
            let texts = self.values(all.iter().map(|it| it.named[index].0).collect())?;
            let name = match self.emitter.is_permitted(key) {
                true => Regex::literal(&format!("{}{}", quoted(key), self.style.colon)),
                false => Regex::nothing(),
            };
            for (members, slots) in all.iter().zip(&mut slots) {
                let (value, required, holds_back) = members.named[index];
                slots.push(Slot {
                    text: joined(name.clone(), texts[&value].clone()),
                    required,
                    holds_back,
                });
            }
        }
        self.add_undeclared(&all, &keys, &mut slots)?;
        let spell = |(members, slots): (&Members, Vec<Slot>)| {
            self.is_subset |= !members.shape.witnesses.is_empty();
            match members.shape.witnesses.is_empty() {
                true => Ok(enclosed(
                    "{",
                    self.member_list(&slots, keys.len(), members.shape.count)?,
                    "}",
                )),
                false => Ok(Regex::nothing()),
            }
        };
        all.iter().zip(slots).map(spell).collect()
    }

    fn members(&mut self, shape: &ObjectShape<'a>, keys: &[Text<'a>]) -> Outcome<'a, Members<'a>> {
        let is_closed = self.emitter.is_closed(shape);
        let (mut shape, mut named) =
            (self.emitter.sets.with_all_fields(shape)?.into_owned(), Vec::new());
        for key in keys {
            let index = self.emitter.sets.mention(&mut shape, key)?;
            let property = &shape.properties[index];
            let is_stranger = is_closed && property.rank == Rank::Mentioned;
            let mut value = if is_stranger { SetId::NOTHING } else { property.value };
            if self.detail == Detail::Bare && !property.required {
                let sets = &mut self.emitter.sets;
                let scalars = sets.typed(Types::ALL.without(Types::ARRAY | Types::OBJECT));
                (value, self.is_subset) = (sets.and(value, scalars)?, true);
            }
            let is_ordered = self.emitter.sets.options.key_order == KeyOrder::Schema;
            named.push((
                value,
                property.required,
                is_ordered && property.required && !property.movable,
            ));
        }
        let mut classes =
            if is_closed { Vec::new() } else { self.emitter.classes(&shape.rules)? };
        self.is_subset |= !classes.is_empty();
        classes.retain(|_| self.detail > Detail::Least || is_map(&shape));
        Ok(Members { named, classes, shape })
    }

    /// Adds the members whose keys are none of `keys`. An object with properties may have one of
    /// them. A map may have one for each first character, in the order of those.
    fn add_undeclared(
        &mut self,
        all: &[Members<'a>],
        keys: &[Text<'a>],
        slots: &mut [Vec<Slot>],
    ) -> Outcome<'a, ()> {
        let was_in_map = std::mem::replace(&mut self.is_in_map, true);
        let texts = self.values(all.iter().flat_map(|it| &it.classes).map(|it| it.value).collect());
        self.is_in_map = was_in_map;
        let texts = texts?;
        let unnamed = match keys {
            [] => Regex::any_text(),
            _ => Regex::choice(keys.iter().map(|key| Regex::literal(key))).complement(),
        };
        for (members, slots) in all.iter().zip(slots).filter(|it| !it.0.classes.is_empty()) {
            let mut starts = vec![Regex::any_text()];
            if is_map(&members.shape) && !was_in_map && self.detail == Detail::Full {
                starts = initials().collect();
                starts.insert(0, Regex::choice(starts.clone()).complement());
            }
            let mut classes = Vec::new();
            for class in &members.classes {
                let keys = self.emitter.key_terminal(class.keys, Spelling::Utf8, None)?;
                classes.push((keys.bounded_language(), &texts[&class.value]));
            }
            for start in starts {
                let mut options = Vec::new();
                for (keys, value) in &classes {
                    let keys = Regex::intersection([keys.clone(), unnamed.clone(), start.clone()]);
                    let name =
                        Regex::sequence([self.in_quotes(&keys)?, Regex::literal(self.style.colon)]);
                    options.push(joined(name, (*value).clone()));
                }
                slots.push(Slot { text: any_of(options), required: false, holds_back: false });
            }
        }
        Ok(())
    }

    /// The members of an object, whose first `named` slots may change places as the options allow.
    fn member_list(&mut self, slots: &[Slot], named: usize, count: Window) -> Outcome<'a, Regex> {
        let (declared, undeclared) = slots.split_at(named);
        let mut orders = KeyOrders {
            declared: declared.iter().filter(|slot| !slot.text.is_nothing()).collect(),
            undeclared: Regex::nothing(),
            count,
            comma: self.style.comma,
        };
        if !orders.has_choice() || declared.iter().any(|it| it.required && it.text.is_nothing()) {
            return self.list(slots, count);
        }
        let is_open = undeclared.iter().any(|slot| !slot.text.is_nothing());
        if self.may_reorder && (!is_open || count == Window::ANY) {
            if is_open {
                orders.undeclared = self.list(undeclared, Window::new(1, None))?;
            }
            if let Some(language) = orders.language(&mut self.emitter.sets.meter)? {
                self.is_reordered = true;
                return Ok(language);
            }
        }
        self.lacks_orders = true;
        self.list(slots, count)
    }

    /// Some of `slots`, in order and with commas between them. A state of the automaton is the next
    /// slot and the number of members so far, up to the number past which it makes no difference.
    fn list(&mut self, slots: &[Slot], count: Window) -> Outcome<'a, Regex> {
        if slots.iter().any(|slot| slot.required && slot.text.is_nothing()) {
            return Ok(Regex::nothing());
        }
        let slots: Vec<_> = slots.iter().filter(|slot| !slot.text.is_nothing()).collect();
        let most = count.most().filter(|&most| (most as usize) < slots.len());
        let horizon = most.unwrap_or(count.min.max(1)).min(slots.len() as u32);
        self.emitter.sets.meter.spend((slots.len() + 1) * (horizon as usize + 1))?;
        // Each has a twin for after the comma, so that one copy of a member serves several states.
        let state =
            |slot: usize, written: u32| 2 * (slot as u32 * (horizon + 1) + written.min(horizon));
        let mut graph = vec![GraphState::default(); state(slots.len() + 1, 0) as usize];
        for written in 0..=horizon {
            graph[state(slots.len(), written) as usize].accepting = written >= count.min;
            let comma = Regex::literal(if written == 0 { "" } else { self.style.comma });
            for (index, slot) in slots.iter().enumerate() {
                let (here, twin) = (state(index, written), state(index, written + 1) + 1);
                let edges = &mut graph[here as usize].edges;
                edges.extend((most != Some(written)).then(|| (comma.clone(), twin)));
                edges.extend((!slot.required).then(|| (Regex::empty(), state(index + 1, written))));
                graph[twin as usize].edges =
                    vec![(slot.text.clone(), state(index + 1, written + 1))];
            }
        }
        Ok(Regex::graph(without_unreachable_edges(graph)))
    }
}

/// Edges lead forwards. Those of unreachable states would count towards the language's size.
fn without_unreachable_edges(mut graph: Vec<GraphState>) -> Vec<GraphState> {
    let mut is_reached = vec![false; graph.len()];
    is_reached[0] = true;
    for (index, state) in graph.iter_mut().enumerate() {
        state.edges.retain(|_| is_reached[index]);
        state.edges.iter().for_each(|(_, to)| is_reached[*to as usize] = true);
    }
    graph
}

/// Whether undeclared keys are what the shape is about.
fn is_map(shape: &ObjectShape<'_>) -> bool {
    !shape.declares || !shape.rules.is_empty()
}

/// For each ASCII digit and letter in order, the texts that start with it.
fn initials() -> impl Iterator<Item = Regex> {
    let characters = ('0'..='9').chain('A'..='Z').chain('a'..='z');
    characters.map(|c| Regex::sequence([Regex::ranges([(c, c)]), Regex::any_text()]))
}

fn any_of(options: impl IntoIterator<Item = Regex>) -> Regex {
    Regex::choice(options.into_iter().filter(|option| !option.is_nothing()))
}

fn joined(first: Regex, second: Regex) -> Regex {
    if first.is_nothing() || second.is_nothing() {
        Regex::nothing()
    } else {
        Regex::sequence([first, second])
    }
}

fn enclosed(open: &str, inside: Regex, close: &str) -> Regex {
    joined(Regex::literal(open), joined(inside, Regex::literal(close)))
}
