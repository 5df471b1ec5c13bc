//! The limits that docs/language.md states. They keep any input from exhausting the stack, the memory or the user.

pub const MAX_FILE_BYTES: usize = 8 << 20;
/// Of brackets, of imports and of extensions.
pub const MAX_DEPTH: usize = 32;
/// Of brackets, operators and definitions together, while one thing is worked out.
pub const MAX_RECURSION: u32 = 128;
pub const MAX_CYCLES: i64 = 4096;
pub const MAX_ALTERNATIVES: usize = 16_384;
pub const MAX_UNITS: usize = 4096;
/// Of classes, of forms, of mnemonics, of operand names and of bypasses.
pub const MAX_ENTRIES: usize = 32_768;
/// Of the operands of a form, and of the registers of a list.
pub const MAX_OPERANDS: usize = 64;
pub const MAX_SIDES: usize = 16;
/// In one file.
pub const MAX_CPUS: usize = 64;
/// The steps that expanding and testing a description may take.
pub const MAX_WORK: usize = 20_000_000;
/// The errors and warnings of one run.
pub const MAX_DIAGNOSTICS: usize = 100;
pub const MAX_REGISTER_DECLARATIONS: usize = 1024;
pub const MAX_FORMULA_STEPS: usize = 256;
