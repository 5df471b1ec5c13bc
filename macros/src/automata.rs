//! The tokens of a static [`Automata`].

use pipewright_mdl::{Automata, Automaton, Claim, Condition, Fallback, Mask, Need, Lookup, UnitId};
use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote};

/// A constant expression equal to `automata`.
pub(crate) fn tokens(automata: &Automata) -> TokenStream {
    let (parts, fallbacks) = (table(&automata.parts, automaton), table(&automata.fallbacks, fallback));
    let (routes, bounds) = (numbers(&automata.routes), numbers(&automata.bounds));
    let steps = table(&automata.steps, |Lookup { automaton, column }| {
        quote!(::pipewright::__private::Lookup { automaton: #automaton, column: #column })
    });
    // As one byte string, a megabyte costs rustc a fraction of a second; as a list of numbers, several seconds.
    let transitions = Literal::byte_string(&automata.transitions);
    quote!(::pipewright::__private::Automata {
        parts: #parts,
        fallbacks: #fallbacks,
        routes: #routes,
        bounds: #bounds,
        steps: #steps,
        transitions: ::std::borrow::Cow::Borrowed(#transitions),
    })
}

fn automaton(Automaton { units, states, bytes, advance }: &Automaton) -> TokenStream {
    let units = table(units, unit);
    quote!(::pipewright::__private::Automaton { units: #units, states: #states, bytes: #bytes, advance: #advance })
}

fn fallback(Fallback { units, classes, bitsets }: &Fallback) -> TokenStream {
    let (units, classes, lasting) = (table(units, unit), numbers(classes), numbers(&bitsets.lasting));
    let needs = table(&bitsets.needs, |Need { open, claims }| {
        let claims = table(claims, claim);
        quote!(::pipewright::__private::Need { open: #open, claims: #claims })
    });
    quote!(::pipewright::__private::Fallback {
        units: #units,
        classes: #classes,
        bitsets: ::pipewright::__private::Bitsets { lasting: #lasting, needs: #needs },
    })
}

fn claim(Claim { takes, conditions }: &Claim) -> TokenStream {
    let takes = mask(takes);
    let conditions = table(conditions, |Condition { present, patterns }| {
        let patterns = table(patterns, mask);
        quote!(::pipewright::__private::Condition { present: #present, patterns: #patterns })
    });
    quote!(::pipewright::__private::Claim { takes: #takes, conditions: #conditions })
}

fn mask(words: &Mask) -> TokenStream {
    table(words, |(word, bits)| quote!((#word, #bits)))
}

fn unit(UnitId(index): &UnitId) -> TokenStream {
    quote!(::pipewright::__private::UnitId(#index))
}

fn numbers<T: ToTokens>(items: &[T]) -> TokenStream {
    table(items, T::to_token_stream)
}

fn table<T>(items: &[T], item: impl Fn(&T) -> TokenStream) -> TokenStream {
    let items = items.iter().map(item);
    quote!(::std::borrow::Cow::Borrowed(&[#(#items),*]))
}
