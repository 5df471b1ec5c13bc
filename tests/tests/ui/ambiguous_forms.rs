pipewright::machine!("ambiguous_forms.mdl");

fn main() {}
