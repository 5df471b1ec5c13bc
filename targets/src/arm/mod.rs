//! The quirks of ARMv7 assembly: its spellings, `it` blocks, Thumb's encodings, its own unwind tables, and literal pools.

mod condition;
mod control;
mod it;
mod legacy;
mod mode;
mod operands;
mod relax;
mod size;
mod spelling;
mod split_multiples;
mod tables;

use std::collections::VecDeque;

use pipewright::code::{Flow, Function, Guard, Inst, Part};
use pipewright_mdl::{RegSet, Register};

use self::condition::Condition;
use self::mode::{Setting, is_thumb};
use crate::gnu::Context;
use crate::gnu::body::{Bailout, Body, Control, Op};
use crate::gnu::decode::{self, Lexicon, Spelling};
use crate::gnu::quirks::Quirks;
use crate::gnu::registers::{self, Core};
use crate::gnu::restrictions::Restrictions;
use crate::gnu::source::{Facts, Item, ItemId, Kind, Mode, Source, word};
use crate::gnu::write::{Piece, reach};

/// The frame pointer of Thumb code, and that of ARM state.
const THUMB_FP: u8 = 7;
const FP: u8 = 11;
const SP: u8 = 13;
const LR: u8 = 14;
const PC: u8 = 15;

/// The core registers with these `numbers`.
fn cores(core: &Core<'_>, numbers: impl IntoIterator<Item = u8>) -> RegSet {
    numbers.into_iter().filter_map(|number| core.banks[0].units.iter().nth(number.into())).collect()
}

/// The number of the core register that `part` names, if it names one.
fn core_of(core: &Core<'_>, part: Part) -> Option<u8> {
    let number = core.banks[0].units.iter().position(|unit| unit == registers::first(part));
    number.filter(|_| core.is_general(part)).map(|number| number as u8)
}

/// Whether `inst` is an instruction that only NEON has, and not VFP.
fn needs_neon(core: &Core<'_>, inst: &Inst) -> bool {
    let names_quad =
        inst.operands.iter().any(|operand| operand.class.is_some_and(|class| core.machine[class].lanes == 4));
    names_quad || decode::has_tag(core, inst, "needs_neon")
}

/// The description's mnemonic for `inst`, without suffixes.
fn operation<'m>(core: &Core<'m>, inst: &Inst) -> &'m str {
    decode::mnemonic(core, inst).and_then(|mnemonic| mnemonic.split('.').next()).unwrap_or_default()
}

pub(crate) struct Arm;

impl Quirks for Arm {
    fn family(&self) -> Option<&'static str> {
        Some("ARMv7")
    }

    fn directive(
        &self,
        core: &Core<'_>,
        item: &Item<'_>,
        name: &str,
        mode: &mut Mode,
        facts: &mut Facts,
    ) -> Option<Kind> {
        mode::follow(core, item, name, mode, facts)
    }

    fn changes_meaning(&self, name: &str) -> bool {
        matches!(name, ".thumb" | ".force_thumb" | ".thumb_func" | ".arm" | ".code" | ".syntax")
    }

    fn prefix(&self, item: &Item<'_>) -> Option<VecDeque<Guard>> {
        it::read(item)
    }

    fn decode(&self, lexicon: &Lexicon<'_>, mnemonic: &str, operands: &str) -> Option<(Inst, Spelling)> {
        let (inst, mut spelling) = spelling::decode(lexicon, mnemonic, operands)?;
        // With other registers a short encoding may do. A branch may be wide to fill its place in a table.
        let writes_pc = inst.outputs().any(|output| core_of(lexicon.core, output.part) == Some(PC));
        if inst.flow == Flow::Continue && !writes_pc && spelling.suffixes == ".w" {
            spelling.suffixes.clear();
        }
        Some((inst, spelling))
    }

    fn knows(&self, core: &Core<'_>, mnemonic: &str) -> bool {
        Spelling::readings(mnemonic).any(|(spelling, _)| !spelling.mnemonics(core.machine, false).is_empty())
    }

    fn guarded(&self, core: &Core<'_>, inst: Inst, guard: Guard) -> Inst {
        Condition::of(Some(guard)).into_iter().fold(inst, |inst, condition| condition.apply(core, inst))
    }

    fn objection(&self, item: &Item<'_>, first: Mode, is_known: bool) -> Option<&'static str> {
        if is_thumb(item.mode) != is_thumb(first) {
            Some("it changes between ARM state and Thumb")
        } else if is_thumb(item.mode) && !Setting::Unified.holds(item.mode) {
            Some("it is Thumb in divided syntax, which does not say what sets the flags")
        } else if !is_known && (item.starts("fmxr") || item.starts("vmsr")) {
            Some("it changes the floating-point mode, which can turn on short vectors")
        } else {
            None
        }
    }

    fn caution(&self, mode: Mode) -> Option<&'static str> {
        (is_thumb(mode) && Setting::LacksThumb2.holds(mode))
            .then_some("it is Thumb for an architecture without Thumb-2")
    }

    fn jump(&self, core: &Core<'_>, inst: &Inst, spelling: &Spelling) -> Option<Control> {
        control::of_write_to_pc(core, inst, spelling)
    }

    fn attach_tables(&self, core: &Core<'_>, source: &Source<'_>, ops: &mut [Op]) -> Result<(), Bailout> {
        tables::attach(core, source, ops)
    }

    fn is_rigid(&self, core: &Core<'_>, inst: &Inst, spelling: &Spelling, mode: Mode) -> bool {
        control::is_rigid(core, inst, spelling, is_thumb(mode))
    }

    fn meaning(&self, spelling: &Spelling) -> String {
        match &*spelling.operation {
            "muls" => "mul".to_owned(),
            "adrl" => "adr".to_owned(),
            operation => [operation, &spelling.suffixes].concat(),
        }
    }

    fn only_keeps_updated_flags(&self) -> bool {
        true
    }

    fn is_helper(&self, name: &str) -> bool {
        name.starts_with("__aeabi_") || name.starts_with("__gnu_")
    }

    /// The profiler's hook does.
    fn pops_link(&self, operands: &str) -> bool {
        operands.contains("__gnu_mcount_nc")
    }

    fn frame_pointer(&self, core: &Core<'_>, mode: Mode) -> RegSet {
        cores(core, [if is_thumb(mode) { THUMB_FP } else { FP }])
    }

    fn loosen(&self, core: &Core<'_>, body: &mut Body, restrictions: &Restrictions) -> bool {
        split_multiples::run(core, body, restrictions)
    }

    /// d16 to d31, unless the file or the code shows that they are there.
    fn absent(&self, core: &Core<'_>, body: &Body) -> RegSet {
        let is_whole = Setting::D32.holds(body.mode) || body.ops().any(|op| needs_neon(core, &op.inst));
        (core.vectors - core.symbolic).iter().skip(32).filter(|_| !is_whole).collect()
    }

    /// NEON's copies need NEON, and ARM state cannot make them conditional. A core may time a conditional `mov` apart.
    fn may_copy(&self, core: &Core<'_>, body: &Body, copy: &Inst, is_guarded: bool) -> bool {
        match decode::mnemonic(core, copy) {
            _ if needs_neon(core, copy) => !is_guarded && body.ops().any(|op| needs_neon(core, &op.inst)),
            Some(name @ ("mov" | "mov.if")) => is_guarded == (name == "mov.if"),
            _ => true,
        }
    }

    fn can_encode(&self, core: &Core<'_>, inst: &Inst, mode: Mode) -> bool {
        size::can_encode(inst, operation(core, inst), is_thumb(mode))
    }

    fn size(&self, core: &Core<'_>, function: &Function<'_>, inst: &Inst, mode: Mode) -> Option<u32> {
        is_thumb(mode).then(|| size::in_thumb(core, function, inst, operation(core, inst)))
    }

    fn has_several_sizes(&self, _core: &Core<'_>, mode: Mode) -> bool {
        is_thumb(mode)
    }

    fn spelling(&self, mnemonic: &str) -> Spelling {
        Spelling::plain(mnemonic)
    }

    fn write(&self, inst: &Inst, spelling: &Spelling, operands: String, mode: Mode) -> (String, String) {
        let operands = match inst.flow {
            // A `pop` that the frame has made the return names lr.
            Flow::Return => operands.replace("lr}", "pc}"),
            // A conversion to or from fixed point names its one register twice.
            _ if spelling.operation == "vcvt" && decode::unguarded(inst).count() == 1 => {
                format!("{}, {operands}", word(&operands).0)
            }
            _ => operands,
        };
        (spelling.write(Condition::of(inst.guard), Setting::Unified.holds(mode)), operands)
    }

    fn write_prefix(&self, body: &Body, insts: &[&Inst], mode: Mode) -> Option<(Piece, usize)> {
        it::write(body, insts, mode)
    }

    fn unwind(&self, core: &Core<'_>, saved: &[Register], bytes: i64) -> String {
        let names = saved.iter().map(|&register| core.name(register)).collect::<Vec<_>>().join(", ");
        match saved.first() {
            Some(first) if core.general.contains(first.first) => format!("\t.save {{{names}}}\n"),
            Some(_) => format!("\t.vsave {{{names}}}\n"),
            None => format!("\t.pad #{bytes}\n"),
        }
    }

    fn range(&self, _core: &Core<'_>, mnemonic: &str, mode: Mode) -> Option<u64> {
        relax::range(mnemonic, is_thumb(mode))
    }

    fn lesser_range(&self, context: Context<'_>, mnemonic: &str, at: ItemId, expression: &str) -> Option<u64> {
        relax::unaligned_range(context, mnemonic, at, expression)
    }

    fn most_bytes(&self, _core: &Core<'_>, mnemonic: &str) -> u32 {
        if mnemonic.to_ascii_lowercase().starts_with("adrl") { 8 } else { 4 }
    }

    fn relax(&self, context: Context<'_>, pieces: &mut Vec<Piece>, strain: reach::Strain<'_>) -> Result<(), ItemId> {
        relax::relax(context, pieces, strain)
    }
}
