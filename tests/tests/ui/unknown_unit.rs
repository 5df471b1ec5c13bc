use pipewright::Target;

pipewright::machine!("unknown_unit.mdl");

// The uses of a bad description add no errors of their own.
fn main() {
    let mut function = pipewright::code::Function::new(Toy::machine());
    function.value(toy::RegClass::R);
    function.push(pipewright::code::Inst::new(toy::Class::Add));
    let _ = toy::Unit::Alu0.id();
}
