//! Many matchers at once.
