//! Constrained decoding: which tokens keep the output valid.
