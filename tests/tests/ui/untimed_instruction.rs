pipewright::machine!("untimed_instruction.mdl");

fn main() {}
