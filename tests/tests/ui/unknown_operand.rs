pipewright::machine!("unknown_operand.mdl");

fn main() {}
