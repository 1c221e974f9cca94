//! The regex front end.
