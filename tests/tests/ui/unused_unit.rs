// A warning is a deprecation, which a test can see only as an error.
#![deny(deprecated)]

pipewright::machine!("unused_unit.mdl");

fn main() {}
