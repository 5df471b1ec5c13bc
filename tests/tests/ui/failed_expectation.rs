pipewright::machine!("failed_expectation.mdl");

fn main() {}
