//! Where ops came from, for errors and profiles.

use std::fmt;
use std::sync::Arc;

use super::{Module, Op};
use crate::Error;

/// Where an op came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Location {
    /// Nowhere that a user would know.
    #[default]
    Unknown,
    /// A node of a model, by name.
    Node(Arc<str>),
    /// A place in a text file.
    Text {
        /// The file's path, as it was given.
        file: Arc<str>,
        /// The line, from 1.
        line: u32,
        /// The character in the line, from 1.
        column: u32,
    },
    /// Several of those, which became one dispatch. Errors name the first.
    Fused(Arc<[Location]>),
}

impl Location {
    /// The name of each node, or the place of each line, that it stands for.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Unknown => Vec::new(),
            Self::Node(name) => vec![name.to_string()],
            Self::Text { .. } => vec![self.to_string()],
            Self::Fused(parts) => parts.iter().flat_map(Self::names).collect(),
        }
    }

    /// The error for a rule that is broken here.
    pub fn invalid(&self, reason: impl Into<String>) -> Error {
        Error::Invalid { place: self.to_string(), reason: reason.into() }
    }

    /// The error for a limit that is passed here.
    pub fn limit(&self, reason: impl Into<String>) -> Error {
        Error::Limit { place: self.to_string(), reason: reason.into() }
    }
}

impl Module {
    /// Where `ops` and the ops inside them come from, the first one's own place first.
    pub(crate) fn fused_location(&self, ops: &[Op]) -> Location {
        let mut parts: Vec<Location> = Vec::new();
        // Many nodes share one broadcast of a number, which keeps the name of the first.
        let computes = |&op: &Op| {
            self[op].operands.is_empty() || self[op].operands.iter().any(|&value| self.as_constant(value).is_none())
        };
        let with_inner = |&op: &Op| std::iter::once(op).chain(self.ops(self.body(op)).filter(computes));
        for location in ops.iter().flat_map(with_inner).map(|op| &self[op].location) {
            if *location != Location::Unknown && !parts.contains(location) {
                parts.push(location.clone());
            }
        }
        if parts.len() > 1 { Location::Fused(parts.into()) } else { parts.pop().unwrap_or_default() }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("in the program"),
            Self::Node(name) => write!(f, "node {name:?}"),
            Self::Text { file, line, column } => write!(f, "{file}:{line}:{column}"),
            Self::Fused(parts) => parts.first().unwrap_or(&Self::Unknown).fmt(f),
        }
    }
}
