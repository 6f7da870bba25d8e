//! The server survives upgrades, memory pressure and hostile input.
