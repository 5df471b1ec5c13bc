pipewright::machine!(toy.mdl);

fn main() {}
