//! Scheduling under register pressure.
