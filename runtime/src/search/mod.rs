//! Local search that improves a schedule.
