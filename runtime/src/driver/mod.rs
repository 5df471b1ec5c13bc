//! Runs the phases, and keeps the best checked result.
