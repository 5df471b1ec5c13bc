pipewright::machine!("cyclic_definition.mdl");

fn main() {}
