//! A procedure's variables and machine registers, as values.
//!
//! A machine register is a variable like any other, that starts with the register's contents and would like to stay
//! there. That leaves the scheduler free to rename it. Only a register that is *pinned* stands for itself: one that
//! `.map`, `.circ` or `.reserve` names, those that are reserved, such as B14 and B15, and those that can be circular in a file that uses this.

use std::collections::BTreeMap;

use pipewright::code::{Function, Part, Value};
use pipewright::{RegSet, Register};
use pipewright_mdl::Side;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Caution;
use crate::Message;
use crate::c6x::abi::Abi;
use crate::c6x::outline::Procedure;
use crate::c6x::select::{self, Scope};
use crate::c6x::text::{self, Line, is_name, take_word};
use crate::c6x::{Context, error};

/// What a name stands for. Machine registers have aliases, and ignore letter case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Variable(String),
    Machine(Register),
}

/// What the lines of a procedure say about its names, wherever they say it.
#[derive(Default)]
struct Declarations {
    /// In the order of their first mention.
    keys: Vec<Key>,
    variables: FxHashSet<String>,
    pins: FxHashMap<Key, Register>,
    preferences: FxHashMap<Key, Register>,
    /// What `.rega` and `.regb` declare.
    sides: Vec<(Key, Side)>,
    /// High and low halves.
    pairs: Vec<(Key, Key)>,
    reserved: RegSet,
}

/// The value of each name.
pub(super) struct Names<'c> {
    context: &'c Context<'c>,
    parts: BTreeMap<Key, Part>,
    /// The values for which the source has named a side, whether or not it kept to one.
    hinted: FxHashSet<Value>,
    /// The registers of `.reserve`.
    pub reserved: RegSet,
}

impl Declarations {
    fn key(&self, context: &Context<'_>, name: &str) -> Option<Key> {
        match self.variables.contains(name) {
            true => Some(Key::Variable(name.to_owned())),
            false => context.abi.named(context.machine, name).map(Key::Machine),
        }
    }

    fn declare(&mut self, context: &Context<'_>, name: &str) -> Result<Key, Message> {
        if !is_name(name) {
            return Err(error(format!("`{name}` cannot be the name of a variable"))
                .with_help("separate names with commas, and see that no constant has the same name"));
        }
        // Whoever declares `sp` or `dp` means a variable.
        let reserved = context.machine.registers.reserved;
        if context.abi.named(context.machine, name).is_none_or(|register| reserved.contains(register.first)) {
            self.variables.insert(name.to_owned());
        }
        let key = self.key(context, name).ok_or_else(|| select::undeclared(name))?;
        self.keys.push(key.clone());
        Ok(key)
    }

    fn directive(&mut self, context: &Context<'_>, line: &Line) -> Result<(), Message> {
        let register = |name: &str| {
            let name = name.trim_ascii();
            context.abi.named(context.machine, name).ok_or_else(|| {
                error(format!("`{name}` is not a machine register")).with_help("these are A0 to A31 and B0 to B31")
            })
        };
        let keyword = line.keyword();
        for item in line.list() {
            match &*keyword {
                ".cproc" | ".reg" | ".rega" | ".regb" => {
                    let side = [".rega", ".regb"].into_iter().zip(0..).find(|&(own, _)| own == keyword);
                    for name in item.splitn(2, ':') {
                        let key = self.declare(context, name.trim_ascii())?;
                        self.sides.extend(side.map(|(_, side)| (key, Side(side))));
                    }
                }
                ".reserve" => {
                    item.split(':').try_for_each(|name| register(name).map(|own| self.reserved.insert(own.first)))?;
                }
                ".map" | ".circ" | ".pref" => {
                    let (names, registers) = item.split_once('/').ok_or_else(|| {
                        error(format!("`{item}` names no register")).with_help(format!("write `{keyword} name/A4`"))
                    })?;
                    let registers = if keyword == ".pref" { registers.split('/').next() } else { Some(registers) };
                    let mut registers = registers.unwrap_or_default().split(':');
                    for name in names.split(':') {
                        let key = self.declare(context, name.trim_ascii())?;
                        self.bind(context, &keyword, key, register(registers.next().unwrap_or_default())?)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn bind(&mut self, context: &Context<'_>, keyword: &str, key: Key, register: Register) -> Result<(), Message> {
        if keyword == ".pref" {
            self.preferences.insert(key, register);
        } else if keyword == ".circ" && !context.abi.circular.contains(register.first) {
            return Err(error("this register cannot be circular").with_help("use one of A4 to A7 and B4 to B7"));
        } else if self.pins.insert(key, register).is_some_and(|old| old != register) {
            return Err(error("this name already has another register").with_help("keep one `.map` or `.circ` for it"));
        }
        Ok(())
    }

    /// Notes the machine registers and the pairs that `line` mentions.
    fn mentions(&mut self, context: &Context<'_>, line: &Line) {
        let names = text::names(&line.operands).into_iter().chain(text::names(&line.guard));
        let keys: Vec<_> = names.filter_map(|name| self.key(context, &name)).collect();
        self.keys.extend(keys.into_iter().filter(|key| matches!(key, Key::Machine(_))));
        let pieces: Vec<_> = line.operands.split(':').map(str::trim_ascii).collect();
        for sides in pieces.windows(2) {
            let high = sides[0].rsplit([',', '(', '=', ' ', '\t']).next().unwrap_or_default();
            self.pairs.extend(self.key(context, high).zip(self.key(context, take_word(sides[1]).0)));
        }
    }
}

impl<'c> Names<'c> {
    /// Makes a value in `function` for every name of `procedure`.
    pub fn of(
        context: &'c Context<'c>,
        procedure: &Procedure<'_>,
        caution: Caution,
        function: &mut Function<'_>,
        messages: &mut Vec<Message>,
    ) -> Self {
        let mut declared = Declarations::default();
        for line in procedure.lines().filter(|line| line.is_directive()) {
            messages.extend(declared.directive(context, line).err().map(|message| line.at.place(message)));
        }
        let uses_names = |line: &&Line| match &*line.keyword() {
            ".cproc" | ".reg" | ".rega" | ".regb" | ".call" | ".return" => true,
            // What merely passes through a region stays where it is, unless a call would destroy it.
            ".endproc" => procedure.calls(),
            _ => line.is_instruction(),
        };
        procedure.lines().filter(uses_names).for_each(|line| declared.mentions(context, line));

        let mut pinned = context.abi.reserved | declared.reserved | context.circular();
        if caution.copies_stack {
            pinned = pinned - context.abi.stack.units().collect();
        }
        pinned |= declared.pins.values().map(|register| register.first).collect();
        let pin = |key: &Key| match *key {
            _ if declared.pins.contains_key(key) => declared.pins.get(key).copied(),
            Key::Machine(register) => pinned.contains(register.first).then_some(register),
            Key::Variable(_) => None,
        };
        let preference = |key: &Key| match *key {
            Key::Machine(register) => Some(register).filter(|&register| register != context.abi.stack),
            Key::Variable(_) => declared.preferences.get(key).copied(),
        };
        let (abi, mut parts, mut fixed) = (&context.abi, BTreeMap::new(), FxHashMap::default());
        for (high, low) in &declared.pairs {
            if high != low && [high, low].iter().all(|half| pin(half).is_none() && !parts.contains_key(*half)) {
                let pair = abi.variable(function, 2);
                let starts = function.machine[abi.pair].starts;
                function[pair.value].hint =
                    preference(low).map(|own| own.first).filter(|&first| starts.contains(first));
                parts.extend([low.clone(), high.clone()].into_iter().zip(select::halves(pair)));
            }
        }
        for key in &declared.keys {
            parts.entry(key.clone()).or_insert_with(|| match pin(key) {
                Some(register) => *fixed.entry(register).or_insert_with(|| abi.fixed(function, register)),
                None => {
                    let part = abi.variable(function, 1);
                    function[part.value].hint = preference(key).map(|register| register.first);
                    part
                }
            });
        }
        let mut names = Self { context, parts, hinted: FxHashSet::default(), reserved: declared.reserved };
        for (key, side) in &declared.sides {
            names.hint_side(function, names.parts[key].value, *side);
        }
        names
    }

    /// Notes that the source puts `value` on `side`. One that it puts on both has no hint.
    pub fn hint_side(&mut self, function: &mut Function<'_>, value: Value, side: Side) {
        let agrees = self.hinted.insert(value) || function[value].side == Some(side);
        function[value].side = agrees.then_some(side);
    }

    pub fn get(&self, name: &str) -> Option<Part> {
        let machine = || self.machine(self.context.abi.named(self.context.machine, name)?);
        self.parts.get(&Key::Variable(name.to_owned())).copied().or_else(machine)
    }

    /// What stands for `register`, if the procedure names it.
    pub fn machine(&self, register: Register) -> Option<Part> {
        self.parts.get(&Key::Machine(register)).copied()
    }

    /// The machine registers that the procedure names, with what stands for each.
    pub fn machine_registers(&self) -> impl Iterator<Item = (Register, Part)> {
        self.parts.iter().filter_map(|(key, &part)| if let Key::Machine(own) = *key { Some((own, part)) } else { None })
    }

    /// The pinned registers that the procedure names, each once.
    pub fn pinned(&self, function: &Function<'_>) -> BTreeMap<Register, Part> {
        self.parts.values().filter_map(|&part| Some((function.register(part)?, part))).collect()
    }

    /// A name of `part`.
    pub fn name(&self, part: Part) -> Option<&str> {
        self.all().find(|&(_, named)| named == part).map(|(name, _)| name)
    }

    /// Every name, with its value.
    pub fn all(&self) -> impl Iterator<Item = (&str, Part)> {
        self.parts.iter().filter_map(|(key, &part)| match key {
            Key::Variable(name) => Some((name.as_str(), part)),
            Key::Machine(register) => Some((self.context.machine.registers.name(*register)?, part)),
        })
    }
}

/// The names of a procedure, for reading an operand.
pub(super) struct Lookup<'l, 'm> {
    pub names: &'l Names<'l>,
    pub abi: &'l Abi,
    pub function: &'l mut Function<'m>,
}

impl Scope for Lookup<'_, '_> {
    fn register(&mut self, name: &str) -> Option<Part> {
        self.names.get(name)
    }

    fn pair(&mut self, high: Part, low: Part) -> Option<Part> {
        if high.value == low.value && (high.lane, low.lane) == (1, 0) {
            return Some(self.function.whole(low.value));
        }
        self.abi.fixed_pair(self.function, high, low)
    }
}
