//! Turns the regular parts of a grammar into terminals.
