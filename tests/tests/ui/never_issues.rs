pipewright::machine!("never_issues.mdl");

fn main() {}
