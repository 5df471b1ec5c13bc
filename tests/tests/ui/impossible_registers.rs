pipewright::machine!("impossible_registers.mdl");

fn main() {}
