pipewright::machine!(text = "cpu toy { unit alu;  class multiply { use alu; } }");

fn main() {
    pipewright::code::Inst::new(toy::Class::Multipy);
}
