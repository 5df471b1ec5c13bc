//! How many bytes the assembler makes of an instruction.
//!
//! Thumb-2 has a 16-bit encoding for the commonest instructions, mostly if they name only r0 to r7 and small numbers.
//! So the choice of registers changes the size of the code. This is an estimate for the cost, and nothing relies on it.

use pipewright::code::{Flow, Function, Inst};

use super::{LR, PC, SP, core_of};
use crate::gnu::decode;
use crate::gnu::registers::{self, Core};

/// The registers below this number fit a field of three bits.
const LOW: u8 = 8;

/// The size of `inst` in Thumb. One with a condition pays for half an `it`, which usually governs two.
pub(crate) fn in_thumb(core: &Core<'_>, function: &Function<'_>, inst: &Inst, operation: &str) -> u32 {
    let is_in_it_block = inst.guard.is_some() && !matches!(inst.flow, Flow::Branch { .. });
    let is_list = matches!(operation, "push" | "pop") || operation.starts_with("ldm") || operation.starts_with("stm");
    // Only the registers in its text have a class: not the flags, nor what a call or a return passes on.
    let operands = inst.operands.iter().filter(|operand| operand.class.is_some());
    let numbers = operands.map(|operand| core_of(core, registers::part(function.register(operand.part)?)));
    let is_narrow = numbers.collect::<Option<Vec<u8>>>().is_some_and(|registers| match &inst.memory {
        _ if is_list => is_narrow_list(inst, operation, &registers),
        Some(access) => is_narrow_access(inst, operation, &registers, access.bytes.into()),
        None => is_narrow_operation(inst, operation, &registers, is_in_it_block),
    });
    (if is_narrow { 2 } else { 4 }) + u32::from(is_in_it_block)
}

fn is_narrow_list(inst: &Inst, operation: &str, registers: &[u8]) -> bool {
    match operation {
        "push" | "pop" => registers.iter().all(|&number| number < LOW || number == LR || number == PC),
        "ldm" | "ldmia" | "stm" | "stmia" => are_low(registers) && !inst.results.is_empty(),
        _ => false,
    }
}

/// Whether a load or a store of so many `bytes` has a short encoding.
fn is_narrow_access(inst: &Inst, operation: &str, registers: &[u8], bytes: i64) -> bool {
    let offset = decode::expressions(inst).next().map_or(Some(0), |offset| offset.value);
    let is_within =
        |steps: i64| offset.is_some_and(|offset| offset % bytes == 0 && (0..steps).contains(&(offset / bytes)));
    if !inst.results.is_empty() || bytes > 4 {
        return false;
    }
    match *registers {
        [literal] => literal < LOW && bytes == 4,
        [data, SP] => data < LOW && bytes == 4 && is_within(256),
        [_, _] => are_low(registers) && !operation.starts_with("ldrs") && is_within(32),
        _ => are_low(registers) && decode::expressions(inst).next().is_none(),
    }
}

fn is_narrow_operation(inst: &Inst, operation: &str, registers: &[u8], is_in_it_block: bool) -> bool {
    let number = decode::expressions(inst).next().map(|number| number.value.unwrap_or(i64::MAX).unsigned_abs());
    let is_tied = matches!(registers, [to, from @ ..] if from.contains(to));
    // The short arithmetic sets the flags outside an `it` block, and leaves them alone within one.
    let (stem, sets_flags) = operation.strip_suffix('s').map_or((operation, false), |stem| (stem, true));
    let is_short = are_low(registers) && sets_flags != is_in_it_block;
    match (stem, registers, number) {
        ("b" | "bx" | "cbz" | "cbnz" | "nop", ..) | ("blx", [_], _) | ("cmp", [_, _], None) => true,
        ("mov", [_, _], None) => !sets_flags || is_short,
        ("add", [_, _, _], None) if !sets_flags && is_tied => true,
        ("add" | "sub", [SP, SP], Some(bytes)) => bytes < 512,
        ("add", &[to, SP], Some(bytes)) => to < LOW && bytes < 1024 && !sets_flags,
        ("cmp", [_], Some(number)) => are_low(registers) && number < 256,
        ("cmn" | "tst" | "uxtb" | "uxth" | "sxtb" | "sxth" | "rev", [_, _], None) | ("adr", ..) => are_low(registers),
        ("add" | "sub", [_, _, _], None) | ("mvn" | "neg", [_, _], None) | ("rsb", [_, _], Some(0)) => is_short,
        ("add" | "sub", [_, _], Some(number)) => is_short && number < if is_tied { 256 } else { 8 },
        ("mov", [_], Some(number)) => is_short && number < 256,
        ("lsl" | "lsr" | "asr", [_, _], Some(_)) => is_short,
        ("and" | "orr" | "eor" | "adc" | "mul", [_, _, _], None) => is_short && is_tied,
        ("bic" | "sbc" | "lsl" | "lsr" | "asr" | "ror", &[to, from, _], None) => is_short && to == from,
        _ => false,
    }
}

fn are_low(registers: &[u8]) -> bool {
    registers.iter().all(|&number| number < LOW)
}

/// Whether the number in `inst`, a sum or an access that Pipewright has made, fits its encoding.
pub(super) fn can_encode(inst: &Inst, operation: &str, is_thumb: bool) -> bool {
    let Some(number) = decode::expressions(inst).next().and_then(|number| number.value) else { return true };
    let is_within = |least: i64, most: i64| (least..=most).contains(&number);
    match operation {
        _ if inst.memory.is_none() => {
            // Eight bits, which ARM state wants at an even position.
            let bits = number.unsigned_abs();
            bits >> (bits.trailing_zeros().min(32) & !1) < 256 && bits < 1 << 31
        }
        "vldr" | "vstr" => is_within(-1020, 1020) && number % 4 == 0,
        "ldrd" | "strd" if is_thumb => is_within(-1020, 1020) && number % 4 == 0,
        _ if is_thumb => is_within(-255, 4095),
        "ldr" | "str" | "ldrb" | "strb" | "pld" => is_within(-4095, 4095),
        _ => is_within(-255, 255),
    }
}
