//! The shape of each type of the model, from which it is written as a [`Constant`].
//!
//! Each shape is used as a pattern, so one that lacks a field or a variant does not compile.

use pipewright_mdl::*;
use proc_macro2::TokenStream;
use quote::quote;

use crate::constant::{Constant, Pool};

/// Implements [`Constant`] from a type's patterns.
macro_rules! shapes {
    ($($ty:ident = $($($path:ident)::+ $(($($item:ident),*))? $({ $($field:ident),* })?)|+;)*) => {$(
        impl Constant for $ty {
            fn ty() -> TokenStream {
                quote!($ty)
            }

            #[allow(unused_variables, reason = "an enum without fields names no table")]
            fn tokens(&self, pool: &mut Pool) -> TokenStream {
                match self {$(
                    $($path)::+ $(($($item),*))? $({ $($field),* })? => {
                        $($(let $item = $item.tokens(pool);)*)?
                        $($(let $field = $field.tokens(pool);)*)?
                        quote!($($path)::+ $(($(#$item),*))? $({ $($field: #$field),* })?)
                    }
                )+}
            }
        }
    )*};
}

shapes! {
    Machine = Machine {
        name, doc, pipeline, issue_width, sides, word_bits, read_limit, loop_buffer,
        units, constraints, classes, ports, bypasses, idioms, registers, isa, automata
    };
    Pipeline = Pipeline::Interlocked | Pipeline::Exposed;
    LoopBuffer = LoopBuffer { max_interval, max_length, test_lead, has_masks };
    Idiom = Idiom { purpose, registers, class };
    Purpose = Purpose::Copy | Purpose::Spill | Purpose::Reload | Purpose::Arithmetic | Purpose::Branch
        | Purpose::LoopStart | Purpose::LoopEnd;

    UnitId = UnitId(index);
    ClassId = ClassId(index);
    PortId = PortId(index);
    RegClassId = RegClassId(index);
    RegUnit = RegUnit(index);
    Side = Side(index);

    Unit = Unit { name, spelling, doc, is_private };
    Reservation = Reservation { choice, alternatives };
    Choice = Choice::FirstFit | Choice::Open;
    Alternative = Alternative { uses };
    Use = Use { cycle, unit };
    Constraint = Constraint { unit, kind, includes_own, patterns };
    ConstraintKind = ConstraintKind::Presence | ConstraintKind::Absence;

    Class = Class { name, doc, reservation, default, ports, delay_slots, bypasses, writeback, is_stepwise };
    Timing = Timing { read, last_read, first_ready, ready };
    Bypass = Bypass { from, to, latency };
    Adjustment = Adjustment::Fixed(cycles) | Adjustment::Stall(cycles);

    Registers = Registers { banks, classes, names, reserved };
    Bank = Bank { name, units, unit_bits, side };
    RegClass = RegClass { name, doc, lanes, starts, by_side, namings, low_bits };
    Register = Register { first, lanes };
    RegisterName = RegisterName { name, register, naming, is_exclusive };
    Naming = Naming(number);
    RegSet = RegSet(words);

    Isa = Isa { families, mnemonics, forms, guards, marks, abi, idioms, banks };
    Abi = Abi {
        arguments, results, preserved, partly_preserved, part_bits, stack, alignment, link, zero, counter, frame, platform
    };
    AsmIdiom = AsmIdiom { task, class, text };
    Task = Task::Copy | Task::Spill | Task::Reload | Task::SpillPair | Task::ReloadPair | Task::Push | Task::Pop
        | Task::Add | Task::Subtract | Task::Mask | Task::Jump | Task::Return;
    MemoryBanks = MemoryBanks { count, bytes };
    Mark = Mark::Comment | Mark::Separator | Mark::Parallel | Mark::PacketStart | Mark::PacketEnd | Mark::Nop
        | Mark::Header | Mark::Immediate | Mark::Llvm | Mark::Conditions;

    Automata = Automata { parts, fallbacks, routes, bounds, steps, transitions };
    Automaton = Automaton { units, states, bytes, advance };
    Lookup = Lookup { automaton, column };
    Fallback = Fallback { units, classes, bitsets };
    Bitsets = Bitsets { lasting, needs };
    Need = Need { open, claims };
    Claim = Claim { takes, conditions };
    Condition = Condition { present, patterns };
}
