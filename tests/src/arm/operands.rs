//! Chooses operands, so that most results are read and a wrong one shows.

use fastrand::Rng;
use pipewright::{Machine, RegClassId, RegSet, Register};
use pipewright_mdl::{Direction, FieldKind, Piece};

use super::forms::Shape;

/// The registers that instructions are written with.
pub(super) struct Pool<'m> {
    pub machine: &'m Machine,
    pub rng: Rng,
    pub is_thumb: bool,
    /// Those that any instruction may write.
    pub data: RegSet,
    /// Those that it may only read: pointers and counters.
    pub watched: RegSet,
    /// Those that hold a result which nothing has read yet.
    pub unread: RegSet,
    /// What an access is based on, its index, and the label of a literal or a branch.
    pub base: Register,
    pub index: Register,
    pub label: String,
}

/// The operands of one instruction.
#[derive(Default)]
pub(super) struct Written {
    pub operands: String,
    pub read: RegSet,
    pub changed: RegSet,
}

pub(super) fn units(register: Register) -> RegSet {
    register.units().collect()
}

impl<'m> Pool<'m> {
    /// One with every register that the state lets an instruction name, for code that is not run.
    pub fn everything(machine: &'m Machine, is_thumb: bool, rng: Rng) -> Self {
        let named = |name| machine.registers.named(name).expect("a register of ARMv7");
        let (base, index, none) = (named("r0"), named("r1"), RegSet::EMPTY);
        let data = machine.registers.banks.iter().fold(none, |all, bank| all | bank.units) - machine.registers.reserved;
        Self { machine, rng, is_thumb, data, watched: none, unread: none, base, index, label: "1f".into() }
    }

    pub fn named(&self, name: &str) -> Register {
        self.machine.registers.named(name).expect("a register of ARMv7")
    }

    pub fn name(&self, register: Register) -> &'m str {
        self.machine.registers.name(register).expect("a register has a name")
    }

    /// The registers of the class called `class` that lie within `set`.
    pub fn within(&self, class: &str, set: RegSet) -> Vec<Register> {
        let class = self.machine.registers.class_named(class).expect("a class of ARMv7");
        self.runs(class, 1, 1, set).into_iter().flatten().collect()
    }

    /// Every run of `length` registers of `class` within `set`, each `stride` after the last.
    fn runs(&self, class: RegClassId, length: u8, stride: u8, set: RegSet) -> Vec<Vec<Register>> {
        let class = &self.machine[class];
        let run = |first: pipewright::RegUnit| -> Vec<Register> {
            (0..length)
                .map(|step| Register { first: first.plus(step * stride * class.lanes), lanes: class.lanes })
                .collect()
        };
        let fits = |&register: &Register| class.contains(register) && (units(register) - set).is_empty();
        class.starts.iter().map(run).filter(|run| run.iter().all(fits)).collect()
    }

    /// One of `runs`: for reading, likely one with an unread result, and for writing, likely one without.
    fn choose(&mut self, mut runs: Vec<Vec<Register>>, direction: Direction) -> Option<Vec<Register>> {
        self.rng.shuffle(&mut runs);
        let (unread, is_choosy) = (self.unread, self.rng.u8(..4) > 0 || direction == Direction::Out);
        let is_unread = |run: &Vec<Register>| run.iter().any(|&register| !(units(register) & unread).is_empty());
        let best = runs.iter().position(|run| is_choosy && is_unread(run) != (direction == Direction::Out));
        runs.into_iter().nth(best.unwrap_or(0))
    }

    /// A data register of `class`, which the caller then reads or writes. There has to be one.
    pub fn take(&mut self, class: &str, direction: Direction) -> Register {
        let runs = self.within(class, self.data).into_iter().map(|register| vec![register]).collect();
        let register = self.choose(runs, direction).expect("a data register")[0];
        self.unread =
            if direction == Direction::In { self.unread - units(register) } else { self.unread | units(register) };
        register
    }

    /// Operands for `shape`, unless it needs more registers than there are.
    pub fn write(&mut self, shape: &Shape<'_>) -> Option<Written> {
        let (form, mut written) = (shape.form, Written::default());
        let lane = self.rng.i32(0..(64 / shape.bits()).max(1));
        // The registers that were chosen with an earlier one, last first.
        let mut planned: Vec<Register> = Vec::new();
        for piece in form.template.iter() {
            let position = match piece {
                Piece::Field(position) => usize::from(*position),
                Piece::Literal(text) => {
                    written.operands += text;
                    continue;
                }
                Piece::Unit => continue,
            };
            let field = &form.fields[position];
            let text = match field.kind {
                FieldKind::Register(class, direction) => {
                    let register = match &*self.machine.ports[field.port.index()] {
                        "base" => self.base,
                        "index" => self.index,
                        _ => {
                            if planned.is_empty() {
                                planned = self.group(shape, position, (class, direction), &written)?;
                                planned.reverse();
                            }
                            planned.pop()?
                        }
                    };
                    written.note(register, direction);
                    self.name(register).to_owned()
                }
                FieldKind::List { class, direction, length, stride, .. } => {
                    let list = match stride {
                        Some(stride) => self.choose(self.runs(class, length, stride, self.data), direction)?,
                        None => self.scattered(shape, length.into())?,
                    };
                    list.iter().for_each(|&register| written.note(register, direction));
                    self.list(&list)
                }
                FieldKind::Number { .. } if written.operands.ends_with('[') => lane.to_string(),
                FieldKind::Number { min, max, .. } if form.memory.is_some() => {
                    self.rng.i64(min..=max.min(2)).to_string()
                }
                FieldKind::Number { min, max, .. } => self.rng.i64(min..=max).to_string(),
                FieldKind::Word(_) if self.is_thumb && form.memory.is_some() => "lsl".into(),
                FieldKind::Word(ref words) => words[self.rng.usize(..words.len())].to_string(),
                _ if written.operands.ends_with('=') => format!("{:#x}", self.rng.u32(..) >> self.rng.u8(..32)),
                _ if written.operands.ends_with(['#', ':']) => shape.number(&written.operands, &mut self.rng),
                _ => self.label.clone(),
            };
            written.operands += &text;
        }
        if shape.is(&["fp_fixed"]) {
            written.operands = format!("{}, {}", written.operands.split(',').next()?, written.operands);
        }
        self.unread = (self.unread - written.read) | (written.changed & self.data);
        Some(written)
    }

    /// The register for the field at `position`, and those of the following fields that have to be its neighbours.
    fn group(
        &mut self,
        shape: &Shape<'_>,
        position: usize,
        (class, direction): (RegClassId, Direction),
        written: &Written,
    ) -> Option<Vec<Register>> {
        let mut set = if direction == Direction::In { self.data | self.watched } else { self.data - written.changed };
        if shape.is(&["store_locked"]) {
            set = set - written.changed;
        }
        if shape.updates_base() || shape.form.name.ends_with("_pair") || shape.is(&["store_locked"]) {
            set = set - units(self.base) - units(self.index);
        }
        let fields = &shape.form.fields[position..];
        let is_alike = |field: &&pipewright_mdl::Field| (field.port, &field.kind) == (fields[0].port, &fields[0].kind);
        let alike = fields.iter().filter(is_alike).count() as u8;
        let runs = if shape.form.name.ends_with("_pair") && !self.is_thumb {
            let r0 = self.named("r0").first;
            self.runs(class, 2, 1, set).into_iter().filter(|run| (run[0].first.0 - r0.0).is_multiple_of(2)).collect()
        } else if self.machine[class].contains(self.base) {
            self.runs(class, 1, 1, set)
        } else {
            let can_skip = shape.form.memory.is_some() && shape.bits() > 8 && !shape.mnemonic.starts_with("vld1");
            let stride = if can_skip { self.rng.u8(1..=2) } else { 1 };
            self.runs(class, alike, stride, set)
        };
        self.choose(runs, direction)
    }

    /// So many core registers, in ascending order. Only the longest list has pc.
    fn scattered(&mut self, shape: &Shape<'_>, length: usize) -> Option<Vec<Register>> {
        let avoided = if shape.updates_base() { units(self.base) } else { RegSet::EMPTY };
        let mut list = self.within("R", self.data - avoided);
        self.rng.shuffle(&mut list);
        list.extend(["pc", "sp"].map(|name| self.named(name)).into_iter().filter(|_| !shape.is_plain()));
        list.truncate(length);
        list.sort_unstable();
        (list.len() == length).then_some(list)
    }

    pub fn list(&self, registers: &[Register]) -> String {
        format!("{{{}}}", registers.iter().map(|&register| self.name(register)).collect::<Vec<_>>().join(", "))
    }
}

impl Written {
    fn note(&mut self, register: Register, direction: Direction) {
        if direction != Direction::Out {
            self.read |= units(register);
        }
        if direction != Direction::In {
            self.changed |= units(register);
        }
    }
}
