use super::*;
use crate::code::Space;
use crate::fixtures::{code, superscalar, vliw};

/// Each edge as its two ends, its latency and its kind, sorted.
fn edges(function: &Function<'_>) -> Vec<(usize, usize, u32, Kind)> {
    let graph = Graph::of(function, &function[Function::ENTRY].insts);
    let from =
        |node: Node| graph.successors(node).iter().map(move |it| (node.index(), it.node.index(), it.latency, it.kind));
    let mut edges: Vec<_> = graph.nodes().flat_map(from).collect();
    edges.sort_unstable();
    edges
}

fn memory_edges(function: &Function<'_>) -> Vec<(usize, usize)> {
    edges(function).into_iter().filter(|edge| edge.3 == Kind::Memory).map(|edge| (edge.0, edge.1)).collect()
}

#[test]
fn registers_give_true_anti_and_output_edges() {
    let machine = superscalar(8);
    let expected = [(0, 1, 3, Kind::True), (0, 2, 2, Kind::Output), (1, 2, 0, Kind::Anti)];
    assert_eq!(edges(&code(&machine, "a = load; b = add a; a = add")), expected);
}

#[test]
fn an_exposed_pipeline_lets_a_result_land_before_the_next_write() {
    assert_eq!(edges(&code(&vliw(), "a = load; a = add")), [(0, 1, 5, Kind::Output)]);
}

#[test]
fn writes_that_nobody_reads_change_places_but_stay_clear_of_one_that_is_read() {
    let machine = superscalar(8);
    let ends: Vec<_> =
        edges(&code(&machine, "add !f; add !f; f = add; add ?f; add !f")).into_iter().map(|it| (it.0, it.1)).collect();
    assert_eq!(ends, [(0, 2), (1, 2), (2, 3), (2, 4), (3, 4)]);
}

#[test]
fn accesses_are_told_apart_by_base_and_offset() {
    let machine = superscalar(8);
    let function = code(&machine, "store a [p+0]; b = load [p+4]; c = load [p+2]; d = load [q+0]");
    assert_eq!(memory_edges(&function), [(0, 2), (0, 3)]);
}

#[test]
fn offsets_are_followed_through_pointer_updates() {
    let machine = superscalar(8);
    let function = code(&machine, "store a [p+4]; b = load [p++]; c = load [p+4]; d = load [p+0]");
    assert_eq!(memory_edges(&function), [(0, 3)]);
}

#[test]
fn a_promise_separates_objects_unless_they_provably_overlap() {
    let machine = superscalar(8);
    let mut function = code(&machine, "store a [p+0]; b = load [q+0]; c = load [p+0]");
    for (inst, object) in function[Function::ENTRY].insts.iter_mut().zip(0..) {
        inst.memory.as_mut().unwrap().space = Space::Object(object);
    }
    assert_eq!(memory_edges(&function), [(0, 2)]);
}

#[test]
fn priority_is_the_longest_path_to_the_last_result() {
    let machine = superscalar(8);
    let function = code(&machine, "a = load; b = mul a; c = add a");
    let graph = Graph::of(&function, &function[Function::ENTRY].insts);
    assert_eq!(graph.nodes().map(|node| graph.priority(node)).collect::<Vec<_>>(), [7, 4, 1]);
}

#[test]
fn edges_stay_linear_when_everything_may_overlap() {
    let machine = superscalar(8);
    let text: String =
        (0..2000).map(|index| format!("a{index} = load [p{index}+0]; store b [q{index}+0] !f\n")).collect();
    assert!(edges(&code(&machine, &text)).len() < 5 * 4000);
}
