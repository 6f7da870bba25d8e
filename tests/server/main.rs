//! The module in real servers. The scenarios that take long are `durability` and `robustness`.

mod cases;
