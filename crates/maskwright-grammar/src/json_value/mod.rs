//! JSON scalars as regular languages: numbers and string formats.
