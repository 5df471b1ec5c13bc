//! Works out which bits each register name and each class stands for.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::compile::budget::Budget;
use crate::compile::diagnostic::{Outcome, Problem, Reported, Reporter};
use crate::compile::limits::{MAX_CYCLES, MAX_REGISTER_DECLARATIONS};
use crate::compile::resolve::namespace::{Namespace, duplicate};
use crate::compile::resolve::{Lineage, Sides, gcd, runs, within};
use crate::compile::sources::Span;
use crate::compile::syntax::ast::{self, Item, Name, Runs, View};
use crate::{Naming, RegSet, Side};

/// A register, as a stretch of a bank, and the series of names by which it was reached.
#[derive(Clone, Copy)]
pub struct Bits {
    pub bank: usize,
    pub start: u32,
    pub width: u32,
    pub naming: Naming,
    /// For a narrow view, how many of its low bits that name shows.
    pub low_bits: Option<u16>,
}

/// The bank, the start and the width: what all names of one register share.
type Place = (usize, u32, u32);

impl Bits {
    fn place(&self) -> Place {
        (self.bank, self.start, self.width)
    }
}

/// One side's instance of a `bank`.
pub struct Bank {
    pub name: String,
    pub span: Span,
    /// What it shares with its instances on the other sides.
    pub family: usize,
    pub side: Option<Side>,
    pub width: u32,
    pub count: u32,
}

pub enum Meaning<'a> {
    Register(Bits),
    Class { members: Vec<Bits>, doc: &'a str },
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Bank(&'a ast::Bank),
    Class(&'a ast::Registers),
    Alias(&'a Name, &'a Name),
}

#[derive(Clone, Copy)]
enum Progress {
    Waiting,
    Started,
    Finished(Outcome<()>),
}

pub struct Views<'a> {
    pub banks: Vec<Bank>,
    /// Each after those that it is made from, so that a register's own name comes before its others.
    pub meanings: Vec<(String, Meaning<'a>)>,
    pub reserved: Vec<Bits>,
    sources: Vec<(Source<'a>, Progress)>,
    /// For each name, the position of its source.
    declared: Namespace<usize>,
    /// For each name that has been worked out, its position in `meanings`.
    known: FxHashMap<String, usize>,
    /// The registers that have a name so far.
    named: FxHashSet<Place>,
    sides: &'a Sides<'a>,
    reporter: &'a Reporter,
    budget: &'a Budget<'a>,
}

impl<'a> Views<'a> {
    pub fn new(
        lineage: &Lineage<'a>,
        sides: &'a Sides<'a>,
        reporter: &'a Reporter,
        budget: &'a Budget<'a>,
    ) -> Outcome<Self> {
        let (banks, meanings, reserved, sources) = Default::default();
        let (declared, known, named) = Default::default();
        let mut views = Self { banks, meanings, reserved, sources, declared, known, named, sides, reporter, budget };
        let mut spellings = FxHashMap::default();
        for (_, item) in lineage.items() {
            let sources = match &item.value {
                Item::Bank(bank) => vec![Source::Bank(bank)],
                Item::Registers(class) => vec![Source::Class(class)],
                Item::Aliases(aliases) => aliases.iter().map(|(new, old)| Source::Alias(new, old)).collect(),
                _ => continue,
            };
            if views.sources.len() + sources.len() > MAX_REGISTER_DECLARATIONS {
                let message =
                    format!("there are more than {MAX_REGISTER_DECLARATIONS} banks, register classes and aliases");
                return Err(reporter.error(item.span, message));
            }
            sources.into_iter().try_for_each(|source| views.declare(source, &mut spellings))?;
        }
        let (banks, others): (Vec<_>, _) =
            (0..views.sources.len()).partition(|&at| matches!(views.sources[at].0, Source::Bank(_)));
        for source in banks.into_iter().chain(others) {
            _ = views.work_out(source);
        }
        for (_, item) in lineage.items() {
            if let Item::Reserved(runs) = &item.value {
                let members = views.list(runs).unwrap_or_default();
                views.reserved.extend(members);
            }
        }
        Ok(views)
    }

    pub fn declarations(&self) -> impl Iterator<Item = (&str, Span)> {
        self.declared.names().filter_map(|name| Some((name, self.declared.declaration(name)?)))
    }

    /// The greatest common divisor of the widths of all views of a family of banks.
    pub fn unit_bits(&self, family: usize) -> u32 {
        let own = self.firsts().filter(|bits| self.banks[bits.bank].family == family);
        own.fold(0, |divisor, bits| gcd(divisor, bits.width)).max(1)
    }

    /// Whether some register is all of `bank`.
    pub fn has_whole(&self, bank: &Bank) -> bool {
        self.firsts().any(|bits| self.banks[bits.bank].family == bank.family && bits.width == bank.width * bank.count)
    }

    /// One member of each class.
    fn firsts(&self) -> impl Iterator<Item = &Bits> {
        self.meanings.iter().filter_map(|(_, meaning)| match meaning {
            Meaning::Class { members, .. } => members.first(),
            Meaning::Register(_) => None,
        })
    }

    /// `spellings` holds the register names so far in lower case, as assembly text would have them.
    fn declare(&mut self, source: Source<'a>, spellings: &mut FxHashMap<String, Span>) -> Outcome<()> {
        let (class, lists, alias) = match source {
            Source::Bank(bank) => (Some(&bank.name), &bank.names[..], None),
            Source::Class(class) => (Some(&class.name), class.names.as_slice(), None),
            Source::Alias(new, _) => (None, &[][..], Some(new)),
        };
        let mut names: Vec<Name> = alias.into_iter().cloned().collect();
        for list in lists {
            names.extend(runs::new_names(list, self.reporter, self.budget)?);
        }
        let mut is_new = class.is_none_or(|name| self.declared.declare(name, self.sources.len(), self.reporter));
        for name in &names {
            is_new &= self.declared.declare(name, self.sources.len(), self.reporter);
            if let Some(first) = spellings.insert(name.value.to_ascii_lowercase(), name.span) {
                self.reporter.report(duplicate(name, first).note("assembly text ignores letter case"));
            }
        }
        self.sources.push((source, if is_new { Progress::Waiting } else { Progress::Finished(Err(Reported)) }));
        Ok(())
    }

    fn work_out(&mut self, position: usize) -> Outcome<()> {
        let (source, progress) = self.sources[position];
        if let Progress::Finished(outcome) = progress {
            return outcome;
        }
        self.sources[position].1 = Progress::Started;
        let outcome = match source {
            Source::Bank(bank) => self.bank(bank, position),
            Source::Class(class) => self.class(class, Naming(position as u16 + 1)),
            Source::Alias(new, old) => self.alias(new, old),
        };
        self.sources[position].1 = Progress::Finished(outcome);
        outcome
    }

    fn meaning(&mut self, name: &Name) -> Outcome<&Meaning<'a>> {
        let (text, span, budget) = (&name.value, name.span, self.budget);
        let Some(source) = self.declared.get(text) else {
            if self.reporter.is_first(text) {
                let problem = Problem::error(span, format!("unknown register or register class `{text}`"));
                self.reporter.report(problem.suggest(text, self.declared.names()));
            }
            return Err(Reported);
        };
        if matches!(self.sources[source].1, Progress::Started) {
            return Err(self.reporter.error(span, format!("`{text}` is defined in terms of itself")));
        }
        budget.nested(span, || self.work_out(source))?;
        self.known.get(text).map(|&position| &self.meanings[position].1).ok_or(Reported)
    }

    fn define(&mut self, name: String, meaning: Meaning<'a>) {
        if let Meaning::Register(bits) = &meaning {
            self.named.insert(bits.place());
        }
        self.known.entry(name.clone()).or_insert(self.meanings.len());
        self.meanings.push((name, meaning));
    }

    /// The registers that `runs` names.
    pub fn list(&mut self, runs: &Runs) -> Outcome<Vec<Bits>> {
        let mut all: Vec<Bits> = Vec::new();
        for run in &runs.value {
            for name in runs::names(run, self.reporter, self.budget)? {
                let members = match self.meaning(&name)? {
                    Meaning::Register(bits) => vec![*bits],
                    Meaning::Class { members, .. } => members.clone(),
                };
                self.budget.spend(runs.span, all.len() + members.len())?;
                let (set, before): (FxHashSet<_>, _) = (members.iter().map(Bits::place).collect(), all.len());
                all.retain(|bits| !set.contains(&bits.place()));
                if !run.removed {
                    all.extend(&members);
                } else if all.len() == before && run.last.is_none() {
                    return Err(self
                        .reporter
                        .error(name.span, format!("`{}` is not there to be taken out", name.value)));
                }
            }
        }
        Ok(all)
    }

    fn alias(&mut self, new: &Name, old: &Name) -> Outcome<()> {
        let &Meaning::Register(bits) = self.meaning(old)? else {
            let problem =
                Problem::error(old.span, format!("`{}` is a class, and an alias names one register", old.value));
            return Err(self.reporter.report(problem));
        };
        self.define(new.value.clone(), Meaning::Register(bits));
        Ok(())
    }

    fn bank(&mut self, bank: &'a ast::Bank, family: usize) -> Outcome<()> {
        let width = within(&bank.bits, 1..=MAX_CYCLES, "the bits of a register", self.reporter)? as u32;
        let sides = self.sides.instances(bank.side.as_ref())?;
        if sides.len() != bank.names.len() {
            let (name, wanted, found) = (&bank.name.value, sides.len(), bank.names.len());
            let problem =
                Problem::error(bank.name.span, format!("`{name}` needs {wanted} lists of registers, and has {found}"));
            return Err(self
                .reporter
                .report(problem.help("a bank marked `[s]` has one list for each side, joined by `|`")));
        }
        let mut members = Vec::new();
        for (&side, list) in sides.iter().zip(&bank.names) {
            let names = runs::new_names(list, self.reporter, self.budget)?;
            if names.is_empty() || names.len() > RegSet::CAPACITY {
                let message = format!("a bank must have from 1 to {} registers, not {}", RegSet::CAPACITY, names.len());
                return Err(self.reporter.error(list.span, message));
            }
            let name = format!("{}{}", bank.name.value, self.sides.label(side.filter(|_| sides.len() > 1)));
            self.banks.push(Bank { name, span: bank.name.span, family, side, width, count: names.len() as u32 });
            for (index, name) in (0..).zip(names) {
                let bits = Bits {
                    bank: self.banks.len() - 1,
                    start: index * width,
                    width,
                    naming: Naming::OWN,
                    low_bits: None,
                };
                members.push(bits);
                self.define(name.value, Meaning::Register(bits));
            }
        }
        self.define(bank.name.value.clone(), Meaning::Class { members, doc: &bank.doc });
        Ok(())
    }

    /// The names that it gives to registers which have one already belong to the series `second`.
    fn class(&mut self, class: &'a ast::Registers, second: Naming) -> Outcome<()> {
        let parts = self.list(&class.members)?;
        let impossible = |why: String| {
            let problem =
                Problem::error(class.members.span, format!("impossible register class `{}`", class.name.value));
            self.reporter.report(problem.label(why))
        };
        let &first = parts.first().ok_or_else(|| impossible("no register is left".into()))?;
        let differs = |other: &&Bits| {
            (other.width, self.banks[other.bank].family) != (first.width, self.banks[first.bank].family)
        };
        if let Some(&other) = parts.iter().find(differs) {
            let what = if other.width == first.width { "lie in different banks" } else { "differ in width" };
            return Err(impossible(format!("`{}` and `{}` {what}", self.name(first), self.name(other))));
        }
        let count = |number, what| Ok(within(number, 1..=255, what, self.reporter)? as usize);
        // Each member, with the registers that it is made from.
        let members: Vec<(Bits, &[Bits])> = match &class.view {
            None => parts.chunks(1).map(|part| (part[0], part)).collect(),
            Some(View::Low(bits)) => {
                let low_bits =
                    Some(within(bits, 1..=i64::from(first.width), "the bits of a view", self.reporter)? as u16);
                parts.chunks(1).map(|part| (Bits { low_bits, ..part[0] }, part)).collect()
            }
            Some(_) if first.low_bits.is_some() => {
                return Err(impossible("a narrow view cannot be split or joined".into()));
            }
            Some(View::Split(number)) => {
                let pieces = count(number, "the number of parts")? as u32;
                let width = first.width / pieces;
                if width * pieces != first.width {
                    return Err(impossible(format!("{} bits do not split into {pieces} equal parts", first.width)));
                }
                let piece = |part: Bits, index| Bits { start: part.start + index * width, width, ..part };
                parts.chunks(1).flat_map(|part| (0..pieces).map(move |index| (piece(part[0], index), part))).collect()
            }
            Some(View::Join { count: length, step }) => {
                let length = count(length, "the number of registers joined")?;
                let step = step.as_ref().map_or(Ok(length), |step| count(step, "the step"))?;
                let mut members = Vec::new();
                for row in parts.chunk_by(|low, high| low.bank == high.bank && low.start + low.width == high.start) {
                    if row.len() < length || step == length && row.len() % length != 0 {
                        let left = self.name(row[row.len() - row.len() % length]);
                        return Err(impossible(format!("`{left}` does not start {length} neighbours")));
                    }
                    let join = |window: &[Bits]| Bits { width: first.width * length as u32, ..window[0] };
                    members.extend(row.windows(length).step_by(step).map(|window| (join(window), window)));
                }
                members
            }
        };
        self.budget.spend(class.name.span, 16 * members.len())?;
        let names = self.member_names(class, &members)?;
        // A register that is joined or split from others does not go by their names.
        let inherited = |bits: Bits| if bits.width == first.width { bits.naming } else { Naming::OWN };
        let mut members: Vec<_> =
            members.into_iter().map(|(bits, _)| Bits { naming: inherited(bits), ..bits }).collect();
        for (name, bits) in names.into_iter().zip(&mut members) {
            let is_second = self.named.contains(&bits.place()) && !self.known.contains_key(&name);
            bits.naming = if is_second { second } else { Naming::OWN };
            self.define(name, Meaning::Register(*bits));
        }
        self.define(class.name.value.clone(), Meaning::Class { members, doc: &class.doc });
        Ok(())
    }

    /// The names that `as` or `written` gives to the `members` of `class`.
    fn member_names(&self, class: &ast::Registers, members: &[(Bits, &[Bits])]) -> Outcome<Vec<String>> {
        if let Some(list) = &class.names {
            let names = runs::new_names(list, self.reporter, self.budget)?;
            if names.len() != members.len() {
                let message = format!("there are {} names for {} registers", names.len(), members.len());
                return Err(self.reporter.error(list.span, message));
            }
            return Ok(names.into_iter().map(|name| name.value).collect());
        }
        let Some(pattern) = &class.written else { return Ok(Vec::new()) };
        let spell = |&(_, parts): &(Bits, &[Bits])| {
            self.budget.spend(pattern.span, parts.len() * (self.meanings.len() + 64 * pattern.value.len()))?;
            let fill = |text: String, (index, &part)| text.replace(&format!("{{{index}}}"), self.name(part));
            let text = parts.iter().enumerate().fold(pattern.value.clone(), fill);
            if text.contains('{') || text == pattern.value || matches!(class.view, Some(View::Split(_))) {
                let problem = Problem::error(pattern.span, "this does not give each register a name of its own");
                return Err(self
                    .reporter
                    .report(problem.help("`{0}` is the lowest of the registers joined, `{1}` the next")));
            }
            Ok(text)
        };
        members.iter().map(spell).collect()
    }

    fn name(&self, bits: Bits) -> &str {
        let is_own = |(_, meaning): &&(String, Meaning<'_>)| matches!(meaning, Meaning::Register(own) if own.place() == bits.place());
        self.meanings.iter().find(is_own).map_or("?", |(name, _)| name)
    }
}
