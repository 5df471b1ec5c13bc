//! The tests that cross crates. They are one program, so that they are linked once; a module's name picks its tests.

mod arm;
mod arm_generated;
mod arm_safety;
mod builder;
mod by_class;
mod c6x;
mod c6x_field;
mod c6x_generated;
mod c6x_options;
mod cost;
mod gcc_ports;
mod generic;
mod generic_riscv;
mod generic_safety;
mod generic_timed;
mod loops;
mod machine_macro;
mod misuse;
mod mutants;
mod outside;
mod pressure;
mod random;
mod spoilt;
