pipewright::machine!("duplicate_name.mdl");

fn main() {}
