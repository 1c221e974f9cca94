//! The GBNF front end.
