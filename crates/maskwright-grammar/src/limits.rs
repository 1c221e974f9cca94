//! Bounds on what one constraint may cost.

use crate::{GrammarError, Result};

/// Bounds on what one constraint may cost. Passing one gives an error that names it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size of a constraint's source text.
    pub source_bytes: usize,
    /// How deep brackets may nest in a constraint's source text.
    pub nesting: usize,
    /// The steps that turning a source into a grammar may take.
    pub normalization_work: usize,
    /// The states of one regular automaton, and the nodes of one compiled grammar.
    pub automaton_states: usize,
    /// The parser steps that one mask or one accepted token may take.
    pub mask_work: usize,
    /// The digits on either side of a JSON number's decimal point.
    pub number_digits: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            source_bytes: 16 << 20,
            nesting: 512,
            normalization_work: 5_000_000,
            automaton_states: 1_000_000,
            mask_work: 50_000_000,
            number_digits: 64,
        }
    }
}

impl Limits {
    /// Each field with its name.
    #[doc(hidden)]
    pub fn fields(&mut self) -> [(&'static str, &mut usize); 6] {
        [
            ("source_bytes", &mut self.source_bytes),
            ("nesting", &mut self.nesting),
            ("normalization_work", &mut self.normalization_work),
            ("automaton_states", &mut self.automaton_states),
            ("mask_work", &mut self.mask_work),
            ("number_digits", &mut self.number_digits),
        ]
    }

    /// The field called `name`.
    #[doc(hidden)]
    pub fn field(&mut self, name: &str) -> Result<&mut usize> {
        let names = self.fields().map(|field| field.0);
        self.fields().into_iter().find(|field| field.0 == name).map(|field| field.1).ok_or_else(
            || {
                let (name, names) = (GrammarError::excerpt(name), names.join(", "));
                GrammarError::invalid(format!("there is no limit '{name}'; the limits are {names}"))
            },
        )
    }

    pub(crate) fn check_source(&self, source: &str) -> Result<()> {
        if source.len() > self.source_bytes {
            let what = "the source's size";
            return Err(GrammarError::limit(what, "source_bytes", self.source_bytes));
        }
        Ok(())
    }

    pub(crate) fn check_nesting(&self, depth: usize) -> Result<()> {
        if depth > self.nesting {
            return Err(GrammarError::limit("the depth of nesting", "nesting", self.nesting));
        }
        Ok(())
    }
}
