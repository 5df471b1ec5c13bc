//! Spells a form with operands that are picked at random.

use fastrand::Rng;
use pipewright::{Machine, RegSet, Register};
use pipewright_mdl::{Argument, Control, Direction, Expression, FieldKind, Form, FormId, Piece, RegClassId, Statement};

/// Numbers of which each kind of logical immediate takes some.
const MASKS: [u64; 7] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x1e1e_1e1e_1e1e_1e1e,
    0x0ff0_0ff0_0ff0_0ff0,
    0x000f_f000_000f_f000,
    0x0fff_0000,
    0xff,
];

/// One mnemonic in one form.
#[derive(Clone, Copy, Debug)]
pub struct Shape<'m> {
    /// Its machine's table of it.
    pub form: &'m Form,
    id: FormId,
    mnemonic: u16,
}

/// The registers that operands are picked from.
pub(super) struct Pool<'m> {
    pub machine: &'m Machine,
    pub rng: Rng,
    /// Those that hold any data.
    pub data: RegSet,
    /// A pointer to memory that may be used, and a small number.
    pub base: Register,
    pub index: Register,
}

impl<'m> Shape<'m> {
    /// All those of `machine`.
    pub fn all(machine: &'m Machine) -> Vec<Self> {
        let mnemonics = machine.isa.mnemonics.iter().zip(0..);
        mnemonics
            .flat_map(|(entry, mnemonic)| entry.forms.iter().map(move |&id| Self { form: &machine[id], id, mnemonic }))
            .collect()
    }

    /// Whether it can run anywhere: it needs no symbol, does not jump, and depends on no hidden state.
    pub fn is_plain(&self, machine: &Machine) -> bool {
        let is_special = ["literal", "positional", "system", "exclusive", "landing", "trap"]
            .iter()
            .any(|tag| self.form.has_tag(tag));
        let is_atomic = self.form.name.starts_with("atomic");
        let is_fixed =
            |kind: &FieldKind| matches!(*kind, FieldKind::Register(class, _) if machine[class].starts.len() == 1);
        let has_symbol =
            self.form.fields.iter().any(|field| field.kind == FieldKind::Expression) && self.constant().is_none();
        (self.form.control == Control::Continue || is_atomic)
            && !is_special
            && !has_symbol
            && !self.form.fields.iter().any(|field| is_fixed(&field.kind))
    }

    /// A number for its field that takes any expression, if that is meant for one.
    fn constant(&self) -> Option<&'static str> {
        Some(match &*self.form.name {
            "constant" | "long_constant" => "0x12340000",
            "fp_constant" | "vec_fp_constant" => "1.5",
            "vec_bytes" => "0xff00ffff00",
            name if name.contains("fp_") && self.form.memory.is_none() => "0.0",
            _ => return None,
        })
    }

    /// An instruction of this shape. It may name the label `1f` and the symbol `table`.
    pub fn example(&self, machine: &'m Machine, seed: u64) -> Option<String> {
        let stack = machine.isa.abi.as_ref()?.stack;
        let general = machine[machine.registers.bank_of(stack.first)?].units - machine.registers.reserved;
        let [base, index] =
            [8, 9].map(|position| Register { first: general.iter().nth(position).expect("ten registers"), lanes: 1 });
        let all = machine.registers.banks.iter().fold(RegSet::EMPTY, |all, bank| all | bank.units);
        let data = all - machine.registers.reserved - base.units().chain(index.units()).collect();
        self.spell(&mut Pool { machine, rng: Rng::with_seed(seed), data, base, index })
    }

    /// `None` if `pool` has no registers that fit.
    pub(super) fn spell(&self, pool: &mut Pool<'_>) -> Option<String> {
        let (machine, form, mut taken) = (pool.machine, self.form, RegSet::EMPTY);
        let mut arguments = Vec::new();
        for (field, position) in form.fields.iter().zip(0..) {
            let number = |value: i64| Argument::Expression(value.into());
            let name =
                |register: Register, class: RegClassId| machine.registers.name_in(register, class).map(str::to_owned);
            arguments.push(match (&field.kind, &*machine.ports[field.port.index()]) {
                (&FieldKind::Register(class, _), "base") => Argument::Register(name(pool.base, class)?),
                (&FieldKind::Register(class, _), _)
                    if self.follows(position, "], ") || self.is_in_brackets(position) =>
                {
                    Argument::Register(name(pool.index, class)?)
                }
                (&FieldKind::Register(class, direction), _) => {
                    Argument::Register(name(pool.run(class, 1, direction, &mut taken)?[0], class)?)
                }
                (&FieldKind::List { class, length, direction, .. }, _) => Argument::List(
                    pool.run(class, length.into(), direction, &mut taken)?
                        .into_iter()
                        .map(|own| name(own, class))
                        .collect::<Option<_>>()?,
                ),
                (FieldKind::Implied(..), _) => Argument::Implied,
                (FieldKind::Word(words), _) => Argument::Word(words[pool.rng.usize(..words.len())].clone()),
                (&FieldKind::Number { min, max, step }, _) => {
                    let (least, most) = match () {
                        _ if form.has_tag("bit_field") => (min, min + 7),
                        // A pointer stays aligned, and near.
                        _ if form.memory.is_some() && max >= 128 && min != max => (min.max(-64), 64),
                        _ => (min, max),
                    };
                    let step = if form.memory.is_some() && max >= 128 { step.max(16) } else { step };
                    number(pool.rng.i64(least / step..=most / step) * step)
                }
                (kind @ FieldKind::Tested(_), _) => {
                    let candidates = MASKS.into_iter().flat_map(|mask| [mask as i64, (mask as u32).into()]);
                    number(candidates.rev().find(|&value| kind.holds(value))?)
                }
                (_, _) => Argument::Expression(Expression { text: self.symbol(position).to_owned(), value: None }),
            });
        }
        let statement = Statement { mnemonic: self.mnemonic, form: self.id, arguments };
        Some(format!(
            "{} {}",
            machine.isa.mnemonics[usize::from(self.mnemonic)].name,
            machine.print(&statement, 0, String::clone)
        ))
    }

    /// The literal text of its template before the field at `position`.
    fn before(&self, position: u8) -> String {
        let pieces = self.form.template.iter().take_while(|&piece| *piece != Piece::Field(position));
        pieces.map(|piece| if let Piece::Literal(text) = piece { &**text } else { "_" }).collect()
    }

    fn follows(&self, position: u8, text: &str) -> bool {
        self.form.memory.is_some() && self.before(position).ends_with(text)
    }

    fn is_in_brackets(&self, position: u8) -> bool {
        self.follows(position, "[_, ")
    }

    /// What stands in the field at `position`, which takes any expression.
    fn symbol(&self, position: u8) -> &'static str {
        let is_shifted =
            self.form.template.iter().any(|piece| matches!(piece, Piece::Literal(text) if text.contains("lsl")));
        match (self.constant(), &*self.form.name) {
            (Some(number), _) => number,
            _ if self.before(position).ends_with('(') => "table",
            _ if self.before(position).ends_with('=') => "0x12345678",
            (_, "move_wide" | "move_keep") => ":abs_g1:table",
            (_, "here") => "0",
            (_, "address") => "table",
            (_, "sum") if is_shifted => ":tprel_hi12:table",
            _ if self.form.name == "sum" || self.is_in_brackets(position) => ":lo12:table",
            _ => "1f",
        }
    }
}

impl Pool<'_> {
    /// So many neighbours of `class` that hold data. What an earlier operand writes is `taken`.
    fn run(
        &mut self,
        class: RegClassId,
        length: usize,
        direction: Direction,
        taken: &mut RegSet,
    ) -> Option<Vec<Register>> {
        let class = &self.machine[class];
        let count = class.starts.len();
        let zero = self.machine.isa.abi.as_ref()?.zero.filter(|_| self.rng.u8(..16) == 0);
        let allowed = |own: &Register| {
            count == 1 || (self.data.contains(own.first) || Some(*own) == zero) && !taken.contains(own.first)
        };
        let from = |first: usize| {
            (0..length).map(|at| class.member((first + at) % count).filter(allowed)).collect::<Option<Vec<_>>>()
        };
        let mut runs: Vec<Vec<Register>> = (0..count).filter_map(from).collect();
        let run = (!runs.is_empty()).then(|| runs.swap_remove(self.rng.usize(..runs.len())))?;
        if direction != Direction::In {
            *taken |= run.iter().map(|own| own.first).collect();
        }
        Some(run)
    }
}
