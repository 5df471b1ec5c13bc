//! What a family's assembly has that no description can say.
//!
//! Every default is right for a family whose description says it all, as those of AArch64 and RISC-V do.

use std::collections::VecDeque;

use pipewright::code::{Function, Guard, Inst};
use pipewright_mdl::{RegSet, Register};

use super::Context;
use super::body::{Bailout, Body, Control, Op};
use super::decode::{self, Lexicon, Spelling};
use super::registers::Core;
use super::restrictions::Restrictions;
use super::source::{Facts, Item, ItemId, Kind, Mode, Source};
use super::write::{Piece, reach};

/// The family without quirks.
pub(crate) struct Regular;

impl Quirks for Regular {}

pub(crate) trait Quirks: Sync {
    // ---- Reading

    /// What messages call the family, if not by the name of the core.
    fn family(&self) -> Option<&'static str> {
        None
    }

    /// Follows the directive `name`, in lower case, if only this family has it.
    fn directive(
        &self,
        _core: &Core<'_>,
        _item: &Item<'_>,
        _name: &str,
        _mode: &mut Mode,
        _facts: &mut Facts,
    ) -> Option<Kind> {
        None
    }

    /// Whether the directive `name` changes what later instructions mean.
    fn changes_meaning(&self, _name: &str) -> bool {
        false
    }

    /// The guards of the instructions that `item` governs, if it is a prefix. The writer makes prefixes anew.
    fn prefix(&self, _item: &Item<'_>) -> Option<VecDeque<Guard>> {
        None
    }

    /// The instruction that `mnemonic` and `operands` spell, if the machine has it.
    fn decode(&self, lexicon: &Lexicon<'_>, mnemonic: &str, operands: &str) -> Option<(Inst, Spelling)> {
        let statement = lexicon.core.machine.read_first(mnemonic, operands, lexicon)?;
        Some((decode::build(lexicon.core, statement)?, self.spelling(&mnemonic.to_ascii_lowercase())))
    }

    /// Whether the machine has `mnemonic`, with some operands or other.
    fn knows(&self, core: &Core<'_>, mnemonic: &str) -> bool {
        core.machine.isa.mnemonic(mnemonic).is_some()
    }

    /// `inst` under `guard`, with the flags which that tests.
    fn guarded(&self, _core: &Core<'_>, inst: Inst, _guard: Guard) -> Inst {
        inst
    }

    /// Why a routine that starts in the mode `first` has to be left as it is because of `item`, which may be unknown.
    fn objection(&self, _item: &Item<'_>, _first: Mode, _is_known: bool) -> Option<&'static str> {
        None
    }

    /// Why code in `mode` has to keep its registers.
    fn caution(&self, _mode: Mode) -> Option<&'static str> {
        None
    }

    /// The meaning of an ordinary instruction whose result is the program counter, if it can be told.
    fn jump(&self, _core: &Core<'_>, _inst: &Inst, _spelling: &Spelling) -> Option<Control> {
        None
    }

    /// Finds the jump tables that lie among the instructions.
    fn attach_tables(&self, _core: &Core<'_>, _source: &Source<'_>, _ops: &mut [Op]) -> Result<(), Bailout> {
        Ok(())
    }

    /// Whether `inst` asks more of its registers than their classes say.
    fn is_rigid(&self, _core: &Core<'_>, _inst: &Inst, _spelling: &Spelling, _mode: Mode) -> bool {
        false
    }

    /// A name for what an instruction so spelled computes, which is the same for any that may take its place.
    fn meaning(&self, spelling: &Spelling) -> String {
        [&*spelling.operation, &spelling.suffixes].concat()
    }

    /// Whether an instruction that `updates` a flag reads it only to keep it, as a shift by nothing keeps the carry.
    fn only_keeps_updated_flags(&self) -> bool {
        false
    }

    /// Whether a function of this name has results beyond those of the convention.
    fn is_helper(&self, _name: &str) -> bool {
        false
    }

    /// Whether a call with these `operands` pops a word into the link register.
    fn pops_link(&self, _operands: &str) -> bool {
        false
    }

    /// The register that compilers use as a frame pointer in `mode`.
    fn frame_pointer(&self, core: &Core<'_>, _mode: Mode) -> RegSet {
        core.abi.frame
    }

    // ---- Changing

    /// Replaces instructions that tie their registers down. Returns whether there are more instructions now.
    fn loosen(&self, _core: &Core<'_>, _body: &mut Body, _restrictions: &Restrictions) -> bool {
        false
    }

    /// The registers that the processor for which `body` was written may lack.
    fn absent(&self, _core: &Core<'_>, _body: &Body) -> RegSet {
        RegSet::EMPTY
    }

    /// Whether the idiom `copy` may be added to `body`, with a guard or without.
    fn may_copy(&self, _core: &Core<'_>, _body: &Body, _copy: &Inst, _is_guarded: bool) -> bool {
        true
    }

    /// Whether the assembler takes `inst`, which was made with numbers that its form leaves open.
    fn can_encode(&self, _core: &Core<'_>, _inst: &Inst, _mode: Mode) -> bool {
        true
    }

    /// The bytes of `inst`, in a mode whose encodings the description does not give.
    fn size(&self, _core: &Core<'_>, _function: &Function<'_>, _inst: &Inst, _mode: Mode) -> Option<u32> {
        None
    }

    /// Whether a new order may change the sizes of instructions in `mode`.
    fn has_several_sizes(&self, core: &Core<'_>, _mode: Mode) -> bool {
        core.machine.isa.forms.iter().any(|form| !form.sizes.is_empty())
    }

    // ---- Writing

    /// The description's `mnemonic`, in lower case, as a spelling.
    fn spelling(&self, mnemonic: &str) -> Spelling {
        Spelling { operation: mnemonic.to_owned(), suffixes: String::new() }
    }

    /// The mnemonic and the operands of `inst`, given its `operands` as its form prints them.
    fn write(&self, _inst: &Inst, spelling: &Spelling, operands: String, _mode: Mode) -> (String, String) {
        (spelling.operation.clone(), operands)
    }

    /// The prefix that the first of `insts` needs, and how many of them it governs.
    fn write_prefix(&self, _body: &Body, _insts: &[&Inst], _mode: Mode) -> Option<(Piece, usize)> {
        None
    }

    /// What the family's own unwind tables need before the stack grows by `bytes`, which hold the registers `saved`.
    fn unwind(&self, _core: &Core<'_>, _saved: &[Register], _bytes: i64) -> String {
        String::new()
    }

    /// The greatest distance at which the instruction `mnemonic` can have its label, if that is limited.
    fn range(&self, core: &Core<'_>, mnemonic: &str, _mode: Mode) -> Option<u64> {
        let forms = &core.machine.isa.mnemonics[usize::from(core.machine.isa.mnemonic(mnemonic)?)].forms;
        forms.iter().filter_map(|&form| core.machine[form].reach).min().map(u64::from)
    }

    /// The same, if it is less for the label in `expression`, of the statement `at`.
    fn lesser_range(&self, _context: Context<'_>, _mnemonic: &str, _at: ItemId, _expression: &str) -> Option<u64> {
        None
    }

    /// The most bytes that the instruction `mnemonic` takes.
    fn most_bytes(&self, core: &Core<'_>, mnemonic: &str) -> u32 {
        let isa = &core.machine.isa;
        let forms = isa.mnemonic(mnemonic).into_iter().flat_map(|index| isa.mnemonics[usize::from(index)].forms.iter());
        forms.flat_map(|&form| core.machine[form].sizes.iter()).map(|size| size.0.into()).fold(4, u32::max)
    }

    /// Brings the references of a routine back within reach. The error is a statement for which nothing helps.
    fn relax(&self, _context: Context<'_>, _pieces: &mut Vec<Piece>, strain: reach::Strain<'_>) -> Result<(), ItemId> {
        strain.references.first().map_or(Ok(()), |&(_, item)| Err(item))
    }
}
