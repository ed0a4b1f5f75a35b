//! Where ops came from, for errors and profiles.

use std::fmt;
use std::sync::Arc;

use crate::Error;

/// Where an op came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Location {
    /// Nowhere that a user would know.
    #[default]
    Unknown,
    /// A node of a model, by name.
    Node(Arc<str>),
    /// A place in a text file. Lines and columns count from 1.
    #[expect(missing_docs, reason = "the names say it all")]
    Text { file: Arc<str>, line: u32, column: u32 },
}

impl Location {
    /// The error for a rule that is broken here.
    pub fn invalid(&self, reason: impl Into<String>) -> Error {
        Error::Invalid { place: self.to_string(), reason: reason.into() }
    }

    /// The error for a limit that is passed here.
    pub fn limit(&self, reason: impl Into<String>) -> Error {
        Error::Limit { place: self.to_string(), reason: reason.into() }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("in the program"),
            Self::Node(name) => write!(f, "node {name:?}"),
            Self::Text { file, line, column } => write!(f, "{file}:{line}:{column}"),
        }
    }
}
