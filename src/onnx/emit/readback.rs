//! Sizes that depend on data. The host waits for the device, reads them, and binds a symbol to each.

use rustc_hash::FxHashMap;

use super::{Array, Emitter};
use crate::DType;
use crate::ir::expr::Symbol;
use crate::ir::{Block, Expr, OpKind, Value};

/// The sizes that the program learns while it runs.
#[derive(Default)]
pub(super) struct LateSizes {
    count: u32,
    /// What was read from each element of a tensor, by the block in which that is known.
    read: FxHashMap<(Block, Value, usize), Expr>,
}

impl Emitter {
    /// A new symbol for a size that may be zero. The caller must bind it.
    pub fn new_size(&self) -> Symbol {
        let late = &mut *self.late.borrow_mut();
        late.count += 1;
        Symbol { id: late.count - 1, can_be_zero: true }
    }
}

impl Array<'_> {
    /// This scalar of the host as a size. The run fails if it is negative.
    pub fn bound_size(self) -> Expr {
        let (index, symbol) = (self.to_index(), self.emitter.new_size());
        self.emitter.build(|builder| builder.push(OpKind::Bind(symbol), &[index.value], []));
        symbol.into()
    }

    /// The only element as a size, which is read from the device unless it is known. No input is pinned for it.
    pub fn read_size(self) -> Expr {
        self.single().cast(DType::I64).read_sizes(1).remove(0)
    }

    /// The same for all `count` elements of a tensor of i64.
    pub(super) fn read_sizes(self, count: usize) -> Vec<Expr> {
        let (emitter, mut known) = (self.emitter, self.partly_followed());
        known.resize(count, None);
        let read = |position: usize| {
            let key = (emitter.cursor.borrow().0, self.value, position);
            let earlier = emitter.late.borrow().read.get(&key).cloned();
            let size = earlier.unwrap_or_else(|| {
                let index = crate::ir::expr::delinearize(&(position as i64).into(), &self.shape());
                self.at(&index.iter().map(|digit| emitter.index(digit)).collect::<Vec<_>>()).bound_size()
            });
            emitter.late.borrow_mut().read.insert(key, size.clone());
            size
        };
        known.into_iter().enumerate().map(|(position, size)| size.unwrap_or_else(|| read(position))).collect()
    }
}
