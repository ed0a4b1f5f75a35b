//! The library's one error type.

use std::fmt;
use std::path::PathBuf;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed. The message names the cause, the place, and what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("cannot access {}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the operating system said.
        cause: std::io::Error,
    },
    /// A model or tensor file is damaged, or is not what its name says.
    #[error("{0}")]
    Format(String),
    /// The model has operators or attributes that Gridloom lacks. Every such node is listed.
    #[error("the model uses what Gridloom does not support:{}\nExport it without these (docs/operators.md lists what is supported).", Lines(.0))]
    Unsupported(Vec<UnsupportedNode>),
    /// The program breaks a rule of ONNX or of the IR.
    #[error("{place}: {reason}")]
    Invalid {
        /// The node or line at fault.
        place: String,
        /// The rule that it breaks.
        reason: String,
    },
    /// An input is missing, unknown, or of the wrong type or shape.
    #[error("{0}")]
    Input(String),
    /// The program is valid, but asks for more than the device or Gridloom can do.
    #[error("{place}: {reason}")]
    Limit {
        /// The node or line at fault.
        place: String,
        /// The limit, and how to stay within it.
        reason: String,
    },
    /// A check failed while the program ran: an index out of range, say.
    #[error("{0}")]
    Run(String),
    /// There is no GPU adapter, or none of the name asked for.
    #[error("{0}")]
    NoAdapter(String),
    /// The device has no memory for what this says. The session, and the device, can still do smaller runs.
    #[error("cannot {0}: the device is out of memory. Use smaller inputs or a smaller model, or free other sessions")]
    OutOfMemory(String),
    /// The device is gone for good, with all its sessions and tensors. The `Model` can go on to a new one.
    #[error("the device was lost: it was destroyed, or its driver reset it. Open a new `Gpu`, and make a new session")]
    DeviceLost,
    /// The device failed in some other way.
    #[error("{0}")]
    Device(String),
    /// The flag given to [`Bindings::cancelled_by`](crate::Bindings::cancelled_by) was set. The session can run again.
    #[error("the run was cancelled")]
    Cancelled,
}

/// A node that cannot be imported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnsupportedNode {
    /// The node's name, or its first output's when it has none.
    pub name: String,
    /// The operator, after its domain unless that is the default one.
    pub operator: String,
    /// The version of the operator's domain that the model asks for.
    pub opset: i64,
    /// What is missing.
    pub reason: String,
}

impl fmt::Display for UnsupportedNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {:?} ({}, opset {}): {}", self.name, self.operator, self.opset, self.reason)
    }
}

struct Lines<'a>(&'a [UnsupportedNode]);

impl fmt::Display for Lines<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|node| write!(f, "\n  {node}"))
    }
}
