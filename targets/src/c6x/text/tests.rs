use super::*;

fn expanded(source: &str) -> Result<Vec<Line>, Message> {
    expand(crate::named("c674x").unwrap(), source, &Settings::default(), &mut Vec::new(), &mut Vec::new())
}

fn statements(source: &str) -> Vec<String> {
    let lines = expanded(source).unwrap();
    let show = |line: &Line| format!("{} {line}", line.label).trim().to_owned();
    lines.iter().filter(|line| line.word != ".set").map(show).filter(|text| !text.is_empty()).collect()
}

fn refusal(source: &str) -> (usize, String) {
    let message = expanded(source).unwrap_err();
    (message.line.unwrap(), message.text)
}

#[test]
fn constants_may_be_set_after_their_use() {
    assert_eq!(statements(" MVK B*2, r\nA .set 1+2\nB .equ A<<1\nr .set A4"), ["MVK 6*2, A4"]);
}

#[test]
fn arguments_can_trade_names() {
    assert_eq!(statements("m .macro a, b\n MV a, b\n .endm\n m b, a"), ["MV b, a"]);
}

#[test]
fn each_call_has_labels_of_its_own() {
    assert_eq!(statements("m .macro\nl? B l?\n .endm\n m\n m"), ["l$1 B l$1", "l$2 B l$2"]);
}

#[test]
fn only_the_first_true_branch_counts() {
    let source =
        " .if 0\n .if nonsense\n a\n .else\n b\n .endif\n .elseif 2 > 1\n c\n .elseif 1\n d\n .else\n e\n .endif";
    assert_eq!(statements(source), ["c"]);
}

#[test]
fn loops_count_and_build_names() {
    let source = " .asg 0, i\n .loop\n .break i = 2\n ZERO x:i:\n .eval i+1, i\n .endloop";
    assert_eq!(statements(source), ["ZERO x0", "ZERO x1"]);
}

#[test]
fn a_macro_can_test_for_an_argument() {
    let source = "m .macro a, b\n .if $symlen(b) = 0\n .mexit\n .endif\n MV a, b\n .endm\n m x\n m x, y";
    assert_eq!(statements(source), ["MV x, y"]);
}

#[test]
fn what_never_ends_is_refused() {
    assert!(refusal("m .macro\n m\n .endm\n m").1.contains("more than 32 deep"));
    assert!(refusal(" .loop 1000000\n .loop 1000000\n .endloop\n .endloop").1.contains("64 MiB"));
    assert!(refusal(" .asg x, a\n .loop\n .asg a a, a\n .endloop").1.contains("65536 characters"));
    assert_eq!(refusal(" nop\n .if 1\n nop"), (2, "this `.if` has no `.endif`".into()));
}
