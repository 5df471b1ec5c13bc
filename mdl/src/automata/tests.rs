use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::{Alternative, Choice, ClassId, ConstraintKind, UnitId, Use};

/// An alternative from (unit, cycle) pairs.
fn alternative(slots: impl IntoIterator<Item = (u16, u16)>) -> Alternative {
    let uses: BTreeSet<_> = slots.into_iter().map(|(unit, cycle)| Use { cycle, unit: UnitId(unit) }).collect();
    Alternative { uses: uses.into_iter().collect() }
}

fn fixed(slots: impl IntoIterator<Item = (u16, u16)>) -> Reservation {
    Reservation { choice: Choice::FirstFit, alternatives: vec![alternative(slots)].into() }
}

fn any_of(choice: Choice, alternatives: &[&[(u16, u16)]]) -> Reservation {
    Reservation { choice, alternatives: alternatives.iter().map(|slots| alternative(slots.iter().copied())).collect() }
}

fn hold(unit: u16, cycles: u16) -> impl Iterator<Item = (u16, u16)> {
    (0..cycles).map(move |cycle| (unit, cycle))
}

fn machine(unit_count: usize, classes: &[Reservation]) -> Automata {
    build(unit_count, &classes.iter().collect::<Vec<_>>(), &[])
}

/// The cycles that `second` waits after `first`.
fn stall(automata: &Automata, first: u16, second: u16) -> usize {
    let mut state = automata.idle();
    assert!(automata.issue(&mut state, ClassId(first)));
    let waits = |_: &usize| !automata.accepts(&state, ClassId(second)) && (automata.advance(&mut state), true).1;
    (0..1000).take_while(waits).count()
}

#[test]
fn a_long_divide_is_a_counter() {
    let automata = machine(1, &[fixed(hold(0, 64))]);
    assert_eq!(automata.parts[0].states, 65);
    assert_eq!(stall(&automata, 0, 0), 64);
}

#[test]
fn two_interchangeable_units_are_minimised_to_unordered_pairs() {
    let either =
        Reservation { choice: Choice::Open, alternatives: (0..2).map(|unit| alternative(hold(unit, 25))).collect() };
    assert_eq!(machine(2, &[either]).parts[0].states, 351);
}

#[test]
fn a_port_booked_after_a_divide_is_joined_with_the_divider() {
    let (slot, divider, port) = (0, 1, 2);
    let divide = fixed(hold(divider, 64).chain([(slot, 0), (port, 64)]));
    let automata = machine(3, &[divide, fixed([(slot, 0), (port, 1)]), fixed([(slot, 0), (port, 4)])]);
    assert!(automata.fallbacks.is_empty());
    assert!(automata.parts.iter().all(|part| part.states < 5000), "{:?}", automata.parts);
    assert_eq!(stall(&automata, 0, 0), 64);
}

#[test]
fn a_split_that_fits_the_budget_is_still_rejoined_when_it_is_worse() {
    let automata = machine(2, &[fixed(hold(0, 10).chain([(1, 10)])), fixed([(1, 0)])]);
    assert!(automata.table_bytes() < 512, "{} bytes", automata.table_bytes());
}

#[test]
fn a_port_that_nothing_throttles_falls_back_and_says_so() {
    let limits = Limits { total: 200_000, ..Limits::DEFAULT };
    let automata = build_within(limits, 2, &[&fixed([(0, 0), (1, 40)]), &fixed([(1, 0)])], &[]);
    assert_eq!(automata.fallback_units().collect::<Vec<_>>(), [UnitId(1)]);
    let mut state = automata.idle();
    assert!(automata.issue(&mut state, ClassId(0)));
    for cycle in 0..50 {
        assert_eq!(automata.accepts(&state, ClassId(1)), cycle != 40);
        automata.advance(&mut state);
    }
}

#[test]
fn mirror_images_share_a_table() {
    let side = |unit| [fixed([(unit, 0)]), fixed([(unit, 8)])];
    let automata = machine(2, &[side(0), side(1)].concat());
    assert_eq!(automata.parts.len(), 2);
    assert_eq!(automata.transitions.len(), automata.parts[0].bytes as usize);
}

#[test]
fn small_automata_are_merged() {
    assert_eq!(machine(3, &[fixed([(0, 0)]), fixed([(1, 0)]), fixed([(2, 0)])]).parts.len(), 1);
}

#[test]
fn thousands_of_independent_units_are_no_trouble() {
    let automata = machine(2000, &(0..2000).map(|unit| fixed(hold(unit, 3))).collect::<Vec<_>>());
    assert!(automata.fallbacks.is_empty());
    assert_eq!((stall(&automata, 1999, 1999), stall(&automata, 0, 1999)), (3, 0));
}

#[test]
fn only_an_open_choice_makes_way_for_a_later_instruction() {
    for (choice, wait) in [(Choice::Open, 0), (Choice::FirstFit, 1)] {
        let automata = machine(2, &[any_of(choice, &[&[(0, 0)], &[(1, 0)]]), fixed([(0, 0)])]);
        assert_eq!(stall(&automata, 0, 1), wait);
    }
}

#[test]
fn independent_choices_are_split_unless_their_order_ties_them() {
    let (ac, ad, bc, bd) = (&[(0, 0), (2, 0)], &[(0, 0), (3, 0)], &[(1, 0), (2, 0)], &[(1, 0), (3, 0)]);
    let atoms = |reservation: Reservation| split::atoms(&Demands::new(4, &[&reservation], &[])).len();
    assert_eq!(atoms(any_of(Choice::FirstFit, &[ac, ad, bc, bd])), 2);
    assert_eq!(atoms(any_of(Choice::Open, &[ac, bd, ad, bc])), 2);
    assert_eq!(atoms(any_of(Choice::FirstFit, &[ac, bd, ad, bc])), 1);
    assert_eq!(atoms(any_of(Choice::Open, &[ac, bd])), 1);
}

const UNITS: u16 = 6;

/// A product of up to two choices, sometimes reordered.
fn reservations() -> impl Strategy<Value = Reservation> {
    let span = (0..UNITS, 0..4_u16, prop_oneof![8 => 1..3_u16, 1 => 1..70_u16]);
    let option = vec(span, 0..3).prop_map(|spans| {
        spans
            .into_iter()
            .flat_map(|(unit, start, length)| (start..start + length).map(move |cycle| (unit, cycle)))
            .collect()
    });
    let choice = || prop_oneof![2 => vec(option.clone(), 1), 1 => vec(option.clone(), 2..4)];
    (choice(), choice(), any::<bool>(), 0..12_usize).prop_map(|(left, right, open, swapped): (Vec<Vec<_>>, _, _, _)| {
        let pairs = left.iter().flat_map(|a| right.iter().map(move |b| alternative(a.iter().chain(b).copied())));
        let mut alternatives: Vec<_> = pairs.collect();
        if (1..alternatives.len()).contains(&swapped) {
            alternatives.swap(1, swapped);
        }
        Reservation { choice: if open { Choice::Open } else { Choice::FirstFit }, alternatives: alternatives.into() }
    })
}

fn constraints() -> impl Strategy<Value = Constraint> {
    let unit = || (0..UNITS).prop_map(UnitId);
    let kind = prop_oneof![Just(ConstraintKind::Presence), Just(ConstraintKind::Absence)];
    (unit(), kind, any::<bool>(), vec(vec(unit(), 1..3), 1..3)).prop_map(|(unit, kind, includes_own, patterns)| {
        Constraint { unit, kind, includes_own, patterns: patterns.into_iter().map(Into::into).collect() }
    })
}

/// The definition: every table that the choices so far can lead to, with cycles counted from the start.
fn place(
    tables: &BTreeSet<BTreeSet<Use>>,
    class: &Reservation,
    rules: &[Constraint],
    now: u16,
) -> BTreeSet<BTreeSet<Use>> {
    let later = |slot: Use| Use { cycle: slot.cycle + now, ..slot };
    let followed = if class.choice == Choice::Open { usize::MAX } else { 1 };
    let mut next = BTreeSet::new();
    for table in tables {
        let fitting = class.alternatives.iter().filter(|way| way.fits(rules, |slot| table.contains(&later(slot))));
        for way in fitting.take(followed) {
            let held = table.iter().copied().filter(|slot| slot.cycle >= now);
            next.insert(held.chain(way.uses.iter().copied().map(later)).collect());
        }
    }
    next
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    /// The budgets run from none at all, where every unit falls back, to enough for most machines.
    #[test]
    fn automata_accept_exactly_what_reservation_tables_accept(
        classes in vec(reservations(), 1..5),
        rules in prop_oneof![Just(Vec::new()), vec(constraints(), 1..3)],
        total in prop_oneof![1 => Just(0), 1 => Just(3000), 3 => Just(200_000_u64)],
        events in vec(0..7_usize, 60),
    ) {
        let limits = Limits { rounds: [300, 3000, 60_000], total, small: 64 };
        let automata = build_within(limits, UNITS.into(), &classes.iter().collect::<Vec<_>>(), &rules);
        let (mut state, mut tables, mut now) = (automata.idle(), BTreeSet::from([BTreeSet::new()]), 0);
        for event in events {
            let mut outcomes: Vec<_> = classes.iter().map(|class| place(&tables, class, &rules, now)).collect();
            for (class, outcome) in outcomes.iter().enumerate() {
                prop_assert_eq!(automata.accepts(&state, ClassId(class as u16)), !outcome.is_empty());
            }
            match outcomes.get(event) {
                None => {
                    automata.advance(&mut state);
                    now += 1;
                }
                Some(outcome) if outcome.len() > 100 => {}
                Some(outcome) => {
                    prop_assert_eq!(automata.issue(&mut state, ClassId(event as u16)), !outcome.is_empty());
                    if !outcome.is_empty() {
                        tables = outcomes.swap_remove(event);
                    }
                }
            }
        }
    }
}
