//! Building blocks: small grammars, and ways to combine them.
