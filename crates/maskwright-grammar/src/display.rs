//! A grammar as readable rules.
