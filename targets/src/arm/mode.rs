//! ARM's own directives: the instruction set, the syntax, the architecture, and its unwind tables.

use crate::gnu::registers::Core;
use crate::gnu::source::{Facts, Item, Kind, Mode};

const EHABI: &[&str] = &[".save", ".vsave", ".pad", ".setfp", ".movsp", ".unwind_raw"];
/// The value of the attribute `Tag_CPU_arch` for ARMv8-A. Those of later architectures are greater.
const ARMV8: u32 = 14;
/// Directives that show a file to be for ARM.
const NATIVE: [&str; 5] = [".syntax", ".arm", ".thumb", ".fpu", ".eabi_attribute"];

/// A bit of [`Mode::variant`].
#[derive(Clone, Copy)]
pub(super) enum Setting {
    Thumb,
    Unified,
    /// The architecture has only the 16-bit Thumb instructions.
    LacksThumb2,
    /// The floating-point unit is declared to have d16 to d31.
    D32,
}

impl Setting {
    pub fn holds(self, mode: Mode) -> bool {
        mode.variant >> self as u8 & 1 != 0
    }

    fn set(self, mode: &mut Mode, holds: bool) {
        mode.variant = mode.variant & !(1 << self as u8) | u8::from(holds) << self as u8;
    }
}

pub(super) fn is_thumb(mode: Mode) -> bool {
    Setting::Thumb.holds(mode)
}

pub(super) fn follow(core: &Core<'_>, item: &Item<'_>, name: &str, mode: &mut Mode, facts: &mut Facts) -> Option<Kind> {
    let mut arguments = item.operands.split(',').map(|argument| argument.trim_ascii().trim_matches('"'));
    let first = arguments.next().unwrap_or_default();
    let lower = || first.to_ascii_lowercase();
    facts.is_function_next |= name == ".thumb_func";
    facts.is_native |= NATIVE.contains(&name);
    match name {
        _ if EHABI.contains(&name) => return Some(Kind::Unwind),
        ".fnstart" | ".fnend" => mode.has_own_tables = name == ".fnstart",
        ".arm" | ".thumb" | ".force_thumb" | ".thumb_func" => Setting::Thumb.set(mode, name != ".arm"),
        ".code" => Setting::Thumb.set(mode, first == "16"),
        ".syntax" => Setting::Unified.set(mode, lower() == "unified"),
        ".arch" | ".cpu" => {
            Setting::LacksThumb2.set(mode, lacks_thumb2(&lower()));
            facts.has_atomic_pairs |= !lacks_large_addresses(&lower());
        }
        ".arch_extension" => facts.has_atomic_pairs |= lower() == "virt",
        ".fpu" => Setting::D32.set(mode, lower().contains("neon") || ["vfpv3", "vfpv4"].contains(&&*lower())),
        ".eabi_attribute" if ["68", "Tag_Virtualization_use"].contains(&first) => {
            facts.has_atomic_pairs |= matches!(arguments.next(), Some("2" | "3"));
        }
        ".eabi_attribute" if ["6", "Tag_CPU_arch"].contains(&first) => {
            facts.has_atomic_pairs |= arguments.next().and_then(|number| number.parse().ok()) >= Some(ARMV8);
        }
        // r9 is the static base, the thread pointer, or not to be used.
        ".eabi_attribute" if ["14", "Tag_ABI_PCS_R9_use"].contains(&first) => {
            facts.reserved = super::cores(core, (arguments.next() != Some("0")).then_some(9));
        }
        _ => return None,
    }
    Some(Kind::Directive)
}

/// Whether the architecture or the core of this name has only the 16-bit Thumb instructions, or little more.
fn lacks_thumb2(name: &str) -> bool {
    let is_small = ["cortex-m0", "cortex-m1", "cortex-m23", "armv8-m.base"].iter().any(|small| name.starts_with(small));
    let is_recent = ["armv7", "armv8", "armv9", "cortex", "generic"].iter().any(|recent| name.starts_with(recent));
    is_small || !(is_recent || name.contains("t2"))
}

/// Whether the architecture or the core of this name is known to lack LPAE, which makes `ldrd` and `strd` atomic.
fn lacks_large_addresses(name: &str) -> bool {
    let name = name.split('+').next().unwrap_or(name);
    let is_old = name.starts_with("arm") && !["armv7ve", "armv8", "armv9"].iter().any(|new| name.starts_with(new));
    is_old || ["cortex-a5", "cortex-a8", "cortex-a9", "generic"].contains(&name) || name.starts_with("cortex-m")
}
