//! Applies bitmasks to logits.
