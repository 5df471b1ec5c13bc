pipewright::machine!("cyclic_import.mdl");

fn main() {}
