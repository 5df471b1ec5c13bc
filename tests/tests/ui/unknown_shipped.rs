pipewright::machine!(shipped = "cortex-a7");

fn main() {}
