//! What a loop says when it stays plain, and what is tried before it does.

use super::*;
use crate::Frame;
use crate::code::Space;
use crate::modulo::{self, Conflict};

fn refusal(schedule: &Schedule<'_>, position: usize) -> Refusal {
    schedule.loops[position].outcome.clone().unwrap_err()
}

/// A target that has no frame for a function with such a block.
struct NoFrameWith(fn(&crate::code::Block) -> bool);

impl Lowering for NoFrameWith {
    fn frame(&self, function: &mut Function<'_>, _frame: &Frame) -> bool {
        !function.layout().any(|block| self.0(&function[block]))
    }
}

#[test]
fn the_next_best_kernel_takes_the_place_of_one_that_is_abandoned() {
    let machine = buffered();
    let source = counted(&machine, DOT_PRODUCT, None);
    assert!(overlap(&scheduled(&source)).is_buffered);
    let no_buffer = NoFrameWith(|block| block.insts.iter().any(|inst| inst.flow == Flow::LoopStart));
    assert!(!overlap(&scheduled_with(&source, Options::default(), &no_buffer)).is_buffered);
}

#[test]
fn the_next_best_kernel_takes_the_place_of_one_that_cannot_be_written() {
    struct NoStart;
    impl Lowering for NoStart {
        fn start_loop(&self, _function: &mut Function<'_>, _count: Part) -> Option<Vec<Inst>> {
            None
        }
    }
    let machine = buffered();
    assert!(!overlap(&scheduled_with(&counted(&machine, DOT_PRODUCT, None), Options::default(), &NoStart)).is_buffered);
}

#[test]
fn only_the_loop_that_is_to_blame_is_abandoned_and_it_says_why() {
    let machine = buffered();
    let source = code(&machine, "loop; a = load [p++]; jump ?a; loop; b = load [q++]; jump ?b; keep p q");
    assert!(scheduled(&source).loops.iter().all(|report| report.outcome.is_ok()));
    let no_first = NoFrameWith(|block| {
        block.pipelined.is_some() && block.insts.iter().any(|inst| inst.source() == Some(InstId::new(0)))
    });
    let schedule = scheduled_with(&source, Options::default(), &no_first);
    assert_eq!(refusal(&schedule, 0).obstacle, Obstacle::Abandoned);
    assert!(refusal(&schedule, 0).to_string().contains("frame"));
    assert!(schedule.loops[1].outcome.is_ok());
}

#[test]
fn a_branch_round_too_much_work_says_so() {
    let machine = buffered();
    let mut source = code(&machine, DOT_PRODUCT);
    let [counter, flag, total] = [(); 3].map(|()| input(&mut source));
    source.push(jump(&source, HEAD + 2).when(flag));
    source.block();
    for _ in 0..401 {
        source.push(inst(&source, "add").modify(total));
    }
    source.block();
    source.push(step(&source, counter, -1));
    source.push(jump(&source, HEAD).when(counter));
    source.block();
    source.output(total);
    let refusal = refusal(&scheduled(&source), 0);
    assert_eq!(refusal.obstacle, Obstacle::Branch);
    assert!(refusal.to_string().ends_with("too many of the loop's instructions are conditional"), "{refusal}");
}

#[test]
fn a_recurrence_through_memory_says_what_holds_it() {
    let machine = buffered();
    for (addresses, spaces, obstacle) in [
        (["p++", "q++"], [Space::Any, Space::Independent(0)], Obstacle::Memory),
        (["p++", "q++"], [Space::Volatile, Space::Independent(0)], Obstacle::Ordered(Conflict::Volatile)),
        (["p++", "q++"], [Space::Object(0); 2], Obstacle::Memory),
        (["p++", "p+0"], [Space::Independent(0); 2], Obstacle::Ordered(Conflict::MustAlias)),
    ] {
        let [from, to] = addresses;
        let mut source = counted(&machine, &format!("loop; a = load [{from}]; b = mul a a; store b [{to}]"), None);
        for (access, space) in source[HEAD].insts.iter_mut().filter_map(|inst| inst.memory.as_mut()).zip(spaces) {
            access.space = space;
        }
        assert_eq!(refusal(&scheduled(&source), 0).obstacle, obstacle);
    }
}

#[test]
fn a_kernel_keeps_accesses_on_their_side_of_a_move_of_the_stack_pointer() {
    let machine = buffered();
    let mut function = code(&machine, "a = load [p++]; s = add s");
    let stack = machine.registers.named("r1").unwrap();
    let pointer = function[Function::ENTRY].insts[1].operands[0].part.value;
    function[pointer].register = Some(stack.first);
    let conflict = |function: &Function<'_>| {
        modulo::bounds(function, &modulo::Loop::new(&function[Function::ENTRY].insts, [])).unwrap().conflict
    };
    assert_eq!(conflict(&function), None);
    function.stack = Some(stack);
    assert_eq!(conflict(&function), Some(Conflict::StackMove));
}
