//! Banks, register classes and register names.
//!
//! Registers are first worked out as stretches of bits. Only when all views are known is it clear how small the units
//! of each bank must be.

mod abi;
mod views;

use std::cell::RefCell;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use self::views::{Bits, Meaning, Views};
use super::{Lineage, Sides};
use crate::compile::budget::Budget;
use crate::compile::diagnostic::{Outcome, Problem, Reported, Reporter};
use crate::compile::sources::Span;
use crate::{Abi, Bank, Naming, RegClass, RegClassId, RegSet, RegUnit, Register, RegisterName, Registers, Side};

pub struct RegisterFile {
    /// It grows by a class for each single register that is used as one.
    table: RefCell<Registers>,
    names: FxHashMap<String, (Span, Option<Named>)>,
    singles: RefCell<FxHashMap<Member, RegClassId>>,
    /// The width of the registers of the first bank.
    pub first_width: Option<u32>,
    pub abi: Option<Abi>,
}

#[derive(Clone, Copy)]
enum Named {
    Class(RegClassId),
    Register(Member),
}

/// A register, the series of names by which it goes, and the bits that those show if they are a narrow view.
type Member = (Register, Naming, Option<u16>);

impl RegisterFile {
    pub fn new(lineage: &Lineage<'_>, sides: &Sides<'_>, reporter: &Reporter, budget: &Budget<'_>) -> Outcome<Self> {
        let mut views = Views::new(lineage, sides, reporter, budget)?;
        let banks = lay_out(&views, reporter)?;
        let register = |bits: Bits| {
            let Bank { units, unit_bits, .. } = banks[bits.bank];
            let (base, size) = (units.iter().next().map_or(0, |unit| unit.0), u32::from(unit_bits));
            Register { first: RegUnit(base + (bits.start / size) as u16), lanes: (bits.width / size) as u8 }
        };
        let mut names: FxHashMap<_, _> =
            views.declarations().map(|(name, span)| (name.to_owned(), (span, None))).collect();
        let (mut classes, mut spellings) = (Vec::new(), Vec::new());
        for (name, meaning) in &views.meanings {
            let named = match meaning {
                &Meaning::Register(bits) => {
                    let (register, naming) = (register(bits), bits.naming);
                    spellings.push(RegisterName { name: name.clone().into(), register, naming, is_exclusive: false });
                    Named::Register((register, naming, bits.low_bits))
                }
                Meaning::Class { members, doc } => {
                    let member = |&bits: &Bits| ((register(bits), bits.naming, bits.low_bits), banks[bits.bank].side);
                    let members: Vec<_> = members.iter().map(member).collect();
                    Named::Class(add_class(&mut classes, name, doc, &members, sides))
                }
            };
            if let Some((_, slot)) = names.get_mut(name) {
                *slot = Some(named);
            }
        }
        let reserved = views.reserved.iter().flat_map(|&bits| register(bits).units()).collect();
        let abi = abi::resolve(lineage, &mut views, register, reporter);
        let table = Registers { banks: banks.into(), classes: classes.into(), names: spellings.into(), reserved };
        let first_width = views.banks.first().map(|bank| bank.width);
        Ok(Self { table: table.into(), names, singles: RefCell::default(), first_width, abi })
    }

    pub fn table(&self) -> Registers {
        self.table.borrow().clone()
    }

    /// Where a register or a class is declared.
    pub fn declaration(&self, name: &str) -> Option<Span> {
        self.names.get(name).map(|&(span, _)| span)
    }

    /// Those of registers and of classes, in no particular order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }

    /// The class called `name`, or a class of just the register of that name.
    pub fn class(&self, name: &str) -> Outcome<RegClassId> {
        match self.named(name)? {
            Named::Class(class) => Ok(class),
            Named::Register(member) => Ok(*self.singles.borrow_mut().entry(member).or_insert_with(|| {
                let classes = &mut self.table.borrow_mut().classes;
                push_class(classes.to_mut(), name.to_owned(), "", std::iter::once(member), member.0.lanes)
            })),
        }
    }

    /// The members of `class` that are on `side`, if there are any.
    pub fn part(&self, class: RegClassId, side: Side) -> Option<RegClassId> {
        let table = self.table.borrow();
        match table.classes[class.index()].by_side.get(side.index()) {
            Some(&part) => (!table.classes[part.index()].starts.is_empty()).then_some(part),
            None => (table.side_of(class) == Some(side)).then_some(class),
        }
    }

    /// The register called `name`, if that is not a class.
    pub fn register(&self, name: &str) -> Option<Register> {
        if let Ok(Named::Register((register, ..))) = self.named(name) { Some(register) } else { None }
    }

    pub fn members(&self, class: RegClassId) -> impl Iterator<Item = Register> + use<> {
        let RegClass { starts, lanes, .. } = self.table.borrow().classes[class.index()];
        starts.iter().map(move |first| Register { first, lanes })
    }

    /// How many bits of its registers `class` shows, if it is a narrow view.
    pub fn low_bits(&self, class: RegClassId) -> Option<u16> {
        self.table.borrow().classes[class.index()].low_bits
    }

    /// The size of `register`.
    pub fn bits(&self, register: Register) -> i64 {
        let table = self.table.borrow();
        let bank = table.bank_of(register.first).map(|bank| &table.banks[bank.index()]);
        bank.map_or(0, |bank| i64::from(bank.unit_bits) * i64::from(register.lanes))
    }

    fn named(&self, name: &str) -> Outcome<Named> {
        self.names.get(name).and_then(|&(_, named)| named).ok_or(Reported)
    }
}

/// Gives each bank its units: the largest that every view of it is made of.
fn lay_out(views: &Views<'_>, reporter: &Reporter) -> Outcome<Vec<Bank>> {
    let mut next = 0;
    let bank = |bank: &views::Bank| {
        let unit_bits = views.unit_bits(bank.family);
        let count = bank.count * bank.width / unit_bits;
        let units = (next..next + count).map(|unit| RegUnit(unit as u16));
        next += count;
        if next as usize > RegSet::CAPACITY || count > u32::from(u8::MAX) && views.has_whole(bank) {
            let problem = Problem::error(bank.span, format!("there are more than {} register units", RegSet::CAPACITY));
            return Err(reporter.report(problem.label(format!("this bank needs {count}, of {unit_bits} bits each"))));
        }
        Ok(Bank {
            name: bank.name.clone().into(),
            units: units.collect(),
            unit_bits: unit_bits as u16,
            side: bank.side,
        })
    };
    views.banks.iter().map(bank).collect()
}

/// Adds a class, and its part on each side if it spans several.
fn add_class(
    classes: &mut Vec<RegClass>,
    name: &str,
    doc: &str,
    members: &[(Member, Option<Side>)],
    sides: &Sides<'_>,
) -> RegClassId {
    let lanes = members.first().map_or(1, |((register, ..), _)| register.lanes);
    let whole = push_class(classes, name.to_owned(), doc, members.iter().map(|&(member, _)| member), lanes);
    if members.iter().any(|(_, side)| *side != members[0].1) {
        let part = |side| {
            let own = members.iter().filter(|(_, own)| *own == Some(side)).map(|&(member, _)| member);
            push_class(classes, format!("{name}{}", sides.label(Some(side))), doc, own, lanes)
        };
        classes[whole.index()].by_side = sides.all().map(part).collect();
    }
    whole
}

fn push_class(
    classes: &mut Vec<RegClass>,
    name: String,
    doc: &str,
    members: impl Iterator<Item = Member>,
    lanes: u8,
) -> RegClassId {
    let (mut starts, mut namings) = (RegSet::EMPTY, BTreeMap::<_, RegSet>::new());
    let mut low_bits = None;
    for (register, naming, shown) in members {
        low_bits = shown;
        starts.insert(register.first);
        if naming != Naming::OWN {
            namings.entry(naming).or_default().insert(register.first);
        }
    }
    let (name, doc, namings) = (name.into(), doc.to_owned().into(), namings.into_iter().collect());
    classes.push(RegClass { name, doc, lanes, starts, by_side: Vec::new().into(), namings, low_bits });
    RegClassId(classes.len() as u16 - 1)
}
