//! The forms of the description, with what the architecture manual says of them and the description leaves out.

use fastrand::Rng;
use pipewright_mdl::{Direction, FieldKind, Form, Machine, Piece};

use super::operands::Pool;

/// A mnemonic with one of its forms.
#[derive(Clone, Debug)]
pub struct Shape<'m> {
    /// As the assembler spells it.
    pub mnemonic: &'m str,
    pub(super) form: &'m Form,
    /// Its template, with `R` for a register, `L` for a list, `W` for a word and `N` for a number.
    pub(super) outline: String,
    /// Whether the description has it only for conditional instructions.
    pub(super) needs_condition: bool,
}

impl<'m> Shape<'m> {
    /// All those of `machine`.
    pub fn all(machine: &'m Machine) -> Vec<Self> {
        let shape = |name: &'m str, form: &'m Form| {
            let letters = form.template.iter().map(|piece| match piece {
                Piece::Literal(text) => &**text,
                Piece::Field(position) => match form.fields[usize::from(*position)].kind {
                    FieldKind::Register(..) => "R",
                    FieldKind::List { .. } => "L",
                    FieldKind::Word(_) => "W",
                    _ => "N",
                },
                Piece::Unit => "",
            });
            let mnemonic = name.trim_end_matches(".if");
            Self { mnemonic, form, outline: letters.collect(), needs_condition: mnemonic != name }
        };
        let mnemonics = machine.isa.mnemonics.iter();
        mnemonics
            .flat_map(|mnemonic| mnemonic.forms.iter().map(|&form| shape(&mnemonic.name, &machine[form])))
            .collect()
    }

    /// An instruction of this shape, in a state that has it. Its label, if it has one, is `1f`.
    pub fn example(&self, machine: &Machine, is_thumb: bool, seed: u64) -> String {
        let mut pool = Pool::everything(machine, is_thumb, Rng::with_seed(seed));
        let written = pool.write(self).unwrap_or_else(|| panic!("no registers fit {self:?}"));
        format!("{} {}", self.mnemonic, written.operands)
    }

    /// Whether Thumb-2 has it, or else ARM state, with any registers.
    pub fn exists(&self, is_thumb: bool) -> bool {
        let (mnemonic, outline) = (self.mnemonic, &*self.outline);
        let is_single = self.is(&["load", "store", "load_pair", "store_pair", "preload"]);
        if !is_thumb {
            let is_scaled = is_single && outline.contains("lsl") && !self.is(&["preload"]);
            return !(["orn", "orns", "addw", "subw", "cbz", "cbnz", "tbb", "tbh"].contains(&mnemonic)
                || is_scaled && !["ldr", "str", "ldrb", "strb"].contains(&mnemonic));
        }
        let has_index = is_single && (outline.contains("[R, R") || outline.contains("], R"));
        let is_odd_block = ["ib", "da", "ed", "fa"].iter().any(|mode| mnemonic.ends_with(mode));
        let sets_flags = self.form.fields.iter().any(|field| matches!(field.kind, FieldKind::Implied(..)));
        !(mnemonic.starts_with("rsc")
            || outline.ends_with("W R") && !mnemonic.starts_with("mov")
            || outline.contains("-R")
            || has_index && (self.updates_base() || self.form.name.ends_with("_pair"))
            || self.is(&["load_many", "store_many"]) && is_odd_block
            || self.is(&["load_many", "store_many", "pop", "push"]) && self.list_length() > 13
            || self.is(&["mul", "mla", "mul_long", "mla_long"]) && sets_flags)
    }

    /// Whether it can stand anywhere in a block: it neither jumps nor moves sp.
    pub fn is_plain(&self) -> bool {
        let name = &*self.form.name;
        !(name.starts_with("jump") || name.starts_with("subroutine") || name.ends_with("pop") || name.ends_with("push"))
            && (self.mnemonic.starts_with('v') || self.list_length() <= 10)
    }

    /// Whether it is a form of one of these `insn`s.
    pub(super) fn is(&self, names: &[&str]) -> bool {
        names.contains(&&*self.form.name)
    }

    /// Whether only NEON has it, and not VFP.
    pub(super) fn is_neon(&self) -> bool {
        self.mnemonic.starts_with('v') && !self.form.name.starts_with("fp_") && !self.is(&["from_core", "to_core"])
    }

    pub(super) fn takes_condition(&self, is_thumb: bool) -> bool {
        // The assembler takes `vshllt` for another instruction.
        let is_plain = !self.is(&["idle", "fence", "vec_move"]) && !self.mnemonic.starts_with("vshl.");
        is_plain && (is_thumb || !self.is_neon() && !self.is(&["preload"]))
    }

    pub(super) fn writes_flags(&self) -> bool {
        self.form
            .fields
            .iter()
            .any(|field| matches!(field.kind, FieldKind::Implied(_, Direction::Out | Direction::InOut)))
    }

    pub(super) fn updates_base(&self) -> bool {
        self.form.memory.is_some() && (self.outline.contains('!') || self.outline.contains("], "))
    }

    /// The bytes that it moves to or from memory.
    pub(super) fn bytes(&self) -> i32 {
        self.form.memory.as_ref().map_or(0, |transfer| transfer.bytes.into())
    }

    fn list_length(&self) -> u8 {
        let length = |kind: &FieldKind| if let FieldKind::List { length, .. } = *kind { length } else { 0 };
        self.form.fields.iter().map(|field| length(&field.kind)).max().unwrap_or(0)
    }

    /// The bits of an element, as the mnemonic ends.
    pub(super) fn bits(&self) -> i32 {
        self.mnemonic
            .rsplit(|letter: char| !letter.is_ascii_digit())
            .next()
            .and_then(|bits| bits.parse().ok())
            .unwrap_or(32)
    }

    /// A number that the assembler takes after `before`, which is the text of the operands so far.
    pub(super) fn number(&self, before: &str, rng: &mut Rng) -> String {
        let (mnemonic, bits) = (self.mnemonic, self.bits());
        let is_second = before.matches('#').count() == 2;
        let byte = i64::from(rng.u8(1..));
        let number = match &*self.form.name {
            _ if before.ends_with(':') => (8 * self.bytes()).min(64).into(),
            "fp_constant" | "vec_constant" if mnemonic.contains(".f") => {
                return ["1.0", "-2.5e+0", "5.0e-1", "31.0"][rng.usize(..4)].into();
            }
            "vec_constant" if bits == 64 => return format!("{:#x}", 0xff00_00ff_u64 << (8 * rng.u8(..5))),
            "vec_mask" if mnemonic.starts_with("vand") || mnemonic.starts_with("vorn") => (1 << bits) - 1 - byte,
            "vec_constant" | "vec_mask" => byte << (8 * rng.i32(..).rem_euclid(bits / 8)),
            "fp_compare" | "vec_fp_sign" => 0,
            "vec_shift_long" if mnemonic.contains(".i") => bits.into(),
            "vec_shift_narrow" => rng.i32(1..=bits / 2).into(),
            "perm_extract" => rng.i32(0..64 / bits).into(),
            "extend" | "extend_add" => 8 * rng.i64(1..4),
            "extract" | "insert" | "clear" | "fp_fixed" | "vec_fp_convert" => rng.i64(1..16),
            "saturate" if !is_second => rng.i64(1..16),
            "move_low" | "move_high" => rng.i64(0..1 << 16),
            "sum" if mnemonic.ends_with('w') => rng.i64(0..4096),
            name if name.starts_with("vec_shift") => rng.i32(1..bits).into(),
            _ if self.form.memory.is_some() && !before.ends_with(", #") => rng.i64(1..3),
            _ if self.form.memory.is_some() => 4 * rng.i64(-4..8),
            name if name == "shift" || !before.ends_with(", #") => rng.i64(1..32),
            _ => [byte % 8, byte, byte << 8, byte << 24][rng.usize(..4)],
        };
        number.to_string()
    }
}
