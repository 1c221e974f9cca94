//! The Lark front end.
