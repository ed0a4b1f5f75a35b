//! The commands that the host makes between two waits for the device, over buffers that are not chosen yet.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Output;
use crate::sequencer::program::Site;

/// A device buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    /// One of the run's [`Slots`](super::Slots).
    Slot(usize),
    /// One of the program's constants.
    Constant(usize),
    /// The one that holds [`Segment::staged`].
    Staged,
    /// One of the device tensors that the run was given.
    Port(usize),
}

/// A byte of a device buffer.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub store: Store,
    pub offset: u64,
}

pub enum Command {
    Dispatch(Launch),
    /// Between two different buffers.
    Copy {
        from: Address,
        to: Address,
        bytes: u64,
    },
    Fill {
        to: Address,
        bytes: u64,
        pattern: u64,
    },
}

/// A kernel with all its arguments.
pub struct Launch {
    pub site: Arc<Site>,
    /// Each binding, and how many bytes of it the kernel sees.
    pub bindings: SmallVec<(Store, u64), 4>,
    /// The bindings' dynamic sizes, and then the parameters.
    pub words: SmallVec<u32, 8>,
    pub grid: [u32; 3],
    /// Its operations and its bytes, if those are known.
    pub cost: Option<[u64; 2]>,
}

#[derive(Default)]
pub struct Segment {
    /// In the first segment, the buffer that each input is in at the start, unless the host holds it.
    pub inputs: Vec<Option<Store>>,
    /// Bytes that the commands copy from the host.
    pub staged: Vec<u8>,
    pub commands: Vec<Command>,
    /// For each slot, how many commands came before its latest buffer was allocated.
    pub births: FxHashMap<usize, usize>,
    /// The ranges that the host needs after the commands.
    pub reads: Vec<(Address, u64)>,
    /// In the last segment, the results.
    pub outputs: Option<Vec<Output>>,
}
