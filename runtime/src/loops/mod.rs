//! Turns loops into software-pipelined ones.
