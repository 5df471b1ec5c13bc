pipewright::machine!("syntax.mdl");

fn main() {}
