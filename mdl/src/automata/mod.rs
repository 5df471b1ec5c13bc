//! Derives minimal automata from reservation tables.
