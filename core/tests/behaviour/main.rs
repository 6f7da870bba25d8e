//! What each command does as time passes, with a clock that the tests move.

mod cases;
