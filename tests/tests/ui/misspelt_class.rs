pipewright::machine!(text = "cpu toy { unit alu;  class add { use alu; } }");

fn main() {
    pipewright::code::Inst::new(toy::Class::Ad);
}
