//! From a mnemonic and its operands to an instruction with all of its encodings.

mod argument;
mod spellings;
mod usage;

use std::sync::Arc;

pub(super) use argument::{Address, Arg, Offset, Scope, Update, undeclared};
use pipewright::code::{Function, Guard, Inst, Operand, Part, Role, Variant};
use pipewright::{Machine, RegClassId};
use pipewright_mdl::{Argument, Control, Expression, FieldKind, Form, FormId, Lexicon, Piece, Statement, wrap};

pub(super) use self::usage::{require, usage};
use crate::instruction;

/// The forms of `mnemonic`; `None` if the family has no such instruction.
pub(super) fn forms<'m>(machine: &'m Machine, mnemonic: &str) -> Option<&'m [FormId]> {
    Some(&machine.isa.mnemonics[usize::from(machine.isa.mnemonic(mnemonic)?)].forms)
}

/// The bytes that `mnemonic` loads or stores, or 1 if it does neither.
pub(super) fn access_size(machine: &Machine, mnemonic: &str) -> i64 {
    let transfer = forms(machine, mnemonic).and_then(|forms| machine[*forms.first()?].memory.as_ref());
    transfer.map_or(1, |transfer| transfer.bytes.max(1).into())
}

/// Whether the description gave `tag` to the form of `variant`.
pub(super) fn has_tag(machine: &Machine, variant: &Variant, tag: &str) -> bool {
    variant.statement.as_ref().is_some_and(|statement| machine[statement.form].has_tag(tag))
}

/// The form that `inst` now follows.
pub(super) fn form<'m>(machine: &'m Machine, inst: &Inst) -> Option<&'m Form> {
    Some(&machine[instruction::statement(inst)?.form])
}

/// Whether the description gave `tag` to the form that `inst` now follows.
pub(super) fn is_tagged(machine: &Machine, inst: &Inst, tag: &str) -> bool {
    form(machine, inst).is_some_and(|form| form.has_tag(tag))
}

/// The forms of `mnemonic` that branch or call, each with the position of its target in the list of operands.
pub(super) fn control<'m>(machine: &'m Machine, mnemonic: &str) -> impl Iterator<Item = (&'m Form, usize)> + use<'m> {
    forms(machine, mnemonic).unwrap_or_default().iter().filter_map(|&form| {
        let form = &machine[form];
        let (Control::Branch { target, .. } | Control::Call(target)) = form.control else { return None };
        let before = form.template.iter().take_while(|&piece| *piece != Piece::Field(target));
        let commas = |piece: &Piece| if let Piece::Literal(text) = piece { text.matches(',').count() } else { 0 };
        Some((form, before.map(commas).sum()))
    })
}

/// Whether `form` has a field that takes the word `name`.
pub(super) fn takes_word(form: &Form, name: &str) -> bool {
    let is_name = |word: &pipewright_mdl::Text| word.eq_ignore_ascii_case(name);
    form.fields.iter().any(|field| matches!(&field.kind, FieldKind::Word(words) if words.iter().any(is_name)))
}

/// Whether `name` is a control register that a branch can go through.
pub(super) fn is_branch_register(machine: &Machine, name: &str) -> bool {
    control(machine, "b").any(|(form, _)| takes_word(form, name))
}

/// The pointer from which `inst` computes an address.
pub(super) fn base(machine: &Machine, inst: &Inst) -> Option<Part> {
    let is_base = |operand: &&Operand| machine.ports.get(operand.port.index()).is_some_and(|name| name == "base");
    inst.operands.iter().find(is_base).map(|operand| operand.part)
}

/// Whether `variant` suits those operands of `inst` that have their registers.
pub(super) fn fits(function: &Function<'_>, inst: &Inst, variant: &Variant) -> bool {
    inst.operands.iter().zip(&variant.operands).all(|(operand, &(_, class))| {
        function
            .register(operand.part)
            .zip(class)
            .is_none_or(|(register, class)| function.machine[class].contains(register))
    })
}

/// `inst` under a predicate, if it can have one.
pub(super) fn guarded(function: &Function<'_>, inst: &Inst, guard: Guard, predicate: Part) -> Option<Inst> {
    let machine = function.machine;
    let mut inst = inst.clone().guarded(guard);
    let allowed = |variant: &&Variant| !has_tag(machine, variant, "unguarded");
    if !inst.variants().iter().all(|variant| allowed(&variant)) {
        let variants = inst.variants().iter().filter(allowed).cloned().collect();
        inst = with_variants(function, inst, variants)?;
    }
    let mut operand = Operand::new(predicate, Role::Guard);
    operand.class = machine.isa.guards;
    inst.operands.push(operand);
    Some(inst)
}

/// Chooses instructions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Selector {
    /// Whether some pointers are circular, so that `ADDAW` and `ADD` cannot stand for each other.
    pub wraps: bool,
}

impl Selector {
    /// The instruction with every encoding that takes `args` as they are, in either order.
    pub fn encode(self, function: &Function<'_>, mnemonic: &str, args: &[Arg]) -> Option<Inst> {
        let machine = function.machine;
        let spellings = spellings::all(machine, mnemonic, args, self.wraps);
        let statements: Vec<_> = spellings.iter().flat_map(|(mnemonic, args)| read(function, mnemonic, args)).collect();
        if statements.iter().any(|statement| statement.arguments.contains(&Argument::Implied)) {
            return None;
        }
        let inst = instruction::build(machine, &statements, |_| unreachable!("no statement has an implied register"))?;
        let mut variants: Vec<Variant> = Vec::new();
        for variant in inst.variants() {
            if !variants.iter().any(|earlier| covers(machine, earlier, variant)) {
                variants.push(variant.clone());
            }
        }
        with_variants(function, inst, variants.into())
    }

    /// Like [`Self::encode`], but a constant that fits no field goes in the register that `constant` gives.
    pub fn select(
        self,
        function: &mut Function<'_>,
        mnemonic: &str,
        args: &[Arg],
        mut constant: impl FnMut(&mut Function<'_>, i64) -> Option<Part>,
    ) -> Option<Inst> {
        if let Some(inst) = self.encode(function, mnemonic, args).or_else(|| self.in_place(function, mnemonic, args)) {
            return Some(inst);
        }
        // Any register will do to find out which constants have to go.
        let stand_in = args.iter().find_map(|arg| match arg {
            Arg::Register(part) | Arg::Address(Address { base: part, .. }) => Some(Part { lanes: 1, ..*part }),
            _ => None,
        })?;
        let size = access_size(function.machine, mnemonic);
        let positions = [&[1][..], &[0], &[0, 1]].into_iter().find(|positions| {
            let trial = in_registers(args, positions, size, |_| Some(stand_in));
            trial.is_some_and(|args| self.encode(function, mnemonic, &args).is_some())
        })?;
        let args = in_registers(args, positions, size, |number| constant(function, number))?;
        self.encode(function, mnemonic, &args)
    }

    /// `ADDK`, for a sum that goes back to its source.
    fn in_place(self, function: &Function<'_>, mnemonic: &str, args: &[Arg]) -> Option<Inst> {
        let (_, step, to) = spellings::as_step(mnemonic, args, self.wraps).filter(|(source, _, to)| source == to)?;
        self.encode(function, "addk", &[Arg::Number(step), to.clone()])
    }

    /// The one or two instructions that set `to` to `number`.
    pub fn constant(self, function: &Function<'_>, to: Part, number: i64) -> Option<Vec<Inst>> {
        let (number, low) = (wrap(number, 32), wrap(number, 16));
        let steps = [("mvk", low)].into_iter().chain((low != number).then_some(("mvkh", number)));
        steps
            .map(|(mnemonic, number)| self.encode(function, mnemonic, &[Arg::Number(number), Arg::Register(to)]))
            .collect()
    }

    /// The instructions that copy `from` to `to`, one for each register.
    pub fn copy(self, function: &Function<'_>, to: Part, from: Part) -> Option<Vec<Inst>> {
        let copy = |(to, from)| self.encode(function, "mv", &[Arg::Register(from), Arg::Register(to)]);
        halves(to).zip(halves(from)).map(copy).collect()
    }
}

/// The registers of `part`, lowest first.
pub(super) fn halves(part: Part) -> impl Iterator<Item = Part> {
    part.range().map(move |lane| Part { lane, lanes: 1, ..part })
}

/// `inst` with `variants`, following the first that suits the registers which it has.
fn with_variants(function: &Function<'_>, mut inst: Inst, variants: Arc<[Variant]>) -> Option<Inst> {
    variants.first()?;
    let position = variants.iter().position(|variant| fits(function, &inst, variant));
    inst.variants = Some(variants);
    inst.select(position.unwrap_or(0));
    Some(inst)
}

/// Whether `wide` can do all that `narrow` can: the same registers, on the same units or more.
fn covers(machine: &Machine, wide: &Variant, narrow: &Variant) -> bool {
    let units = |variant: &Variant| &machine[variant.class].reservation.alternatives;
    wide.operands.iter().map(|(_, class)| class).eq(narrow.operands.iter().map(|(_, class)| class))
        && units(narrow).iter().all(|alternative| units(wide).contains(alternative))
}

/// `args` with the constants at `positions` in the registers that `register` gives; `None` if one is no constant.
fn in_registers(
    args: &[Arg],
    positions: &[usize],
    size: i64,
    mut register: impl FnMut(i64) -> Option<Part>,
) -> Option<Vec<Arg>> {
    let mut args = args.to_vec();
    for &position in positions {
        let is_last = position + 1 == args.len();
        match args.get_mut(position)? {
            Arg::Address(Address { offset, .. }) => {
                let Offset::Bytes(bytes) = *offset else { return None };
                let is_scaled = bytes % size == 0;
                let index = register(bytes.abs() / if is_scaled { size } else { 1 })?;
                *offset = Offset::Index { index, is_scaled, is_negative: bytes < 0 };
            }
            arg @ &mut Arg::Number(number) if !is_last => *arg = Arg::Register(register(number)?),
            _ => return None,
        }
    }
    Some(args)
}

/// Every form that takes `args` in this order.
pub(super) fn read(function: &Function<'_>, mnemonic: &str, args: &[Arg]) -> Vec<Statement<Part>> {
    let machine = function.machine;
    let (size, mut parts) = (access_size(machine, mnemonic), Vec::new());
    let text: Vec<String> = args.iter().map(|arg| arg.render(size, &mut parts)).collect();
    let symbol = args.iter().find_map(|arg| match arg {
        Arg::Symbol(text) | Arg::Address(Address { offset: Offset::Symbol(text), .. }) => Some(text.as_str()),
        _ => None,
    });
    let mut statements = machine.read(mnemonic, &text.join(","), &Rendered { function, parts, symbol });
    statements.retain(|statement| symbol.is_some() || !machine[statement.form].has_tag("symbolic"));
    // The name of a control register is no label, although a label's field would take it.
    let names_register =
        |statement: &Statement<Part>| symbol.is_some_and(|name| takes_word(&machine[statement.form], name));
    if statements.iter().any(names_register) {
        statements.retain(names_register);
    }
    statements
}

/// Reads back what [`Arg::render`] wrote.
struct Rendered<'r, 'm> {
    function: &'r Function<'m>,
    parts: Vec<Part>,
    symbol: Option<&'r str>,
}

impl Lexicon for Rendered<'_, '_> {
    type Register = Part;

    /// A value can be copied to any class of its width, unless all of that class is reserved.
    fn register<'t>(&self, text: &'t str, class: RegClassId) -> Option<(Part, &'t str)> {
        let (position, rest) = text.strip_prefix('%')?.split_at_checked(1)?;
        let part = *self.parts.get(position.parse::<usize>().ok()?)?;
        let (machine, class) = (self.function.machine, &self.function.machine[class]);
        let is_open = class.lanes == part.lanes && !(class.starts - machine.registers.reserved).is_empty();
        (is_open || self.function.register(part).is_some_and(|register| class.contains(register)))
            .then_some((part, rest))
    }

    fn expression<'t>(&self, text: &'t str) -> Option<(Expression, &'t str)> {
        if let Some((symbol, rest)) = self.symbol.and_then(|symbol| Some((symbol, text.strip_prefix(symbol)?))) {
            return Some((Expression { text: symbol.to_owned(), value: None }, rest));
        }
        let (number, rest) = text.split_at(text.find([',', ']', ')']).unwrap_or(text.len()));
        Some((number.parse::<i64>().ok()?.into(), rest))
    }
}
