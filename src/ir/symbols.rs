//! Which size symbols an op needs, and which it gives a value. Ops use a symbol without using a value that holds it.

use super::expr::{Atom, Symbol};
use super::{Expr, Module, Op, OpKind};

impl Expr {
    /// Whether this size has a symbol that can be zero. The ONNX importer gives those to the sizes that are known only
    /// partway through a run, which pinning the inputs cannot decide.
    pub fn is_late(&self) -> bool {
        self.any_atom(|atom| matches!(atom, Atom::Symbol(symbol) if symbol.can_be_zero))
    }
}

impl Module {
    /// Whether `op` may be what gives a size symbol its value.
    pub fn may_bind_sizes(&self, op: Op) -> bool {
        let data = &self[op];
        if !matches!(data.kind, OpKind::For | OpKind::If | OpKind::While | OpKind::Call(_) | OpKind::TensorCast) {
            return matches!(data.kind, OpKind::Bind(_));
        }
        let outer = self.block_of(op).map_or(&[][..], |block| &self[self.isolated_entry(block)].arguments);
        let is_known = |size| outer.iter().chain(&data.operands).any(|&value| self.ty(value).shape().contains(size));
        let mut sizes = data.results.iter().flat_map(|&result| self.ty(result).shape());
        sizes.any(|size| size.is_symbolic() && size.as_symbol().is_some() && !is_known(size))
    }

    /// An id from which on `function` has no symbol.
    pub fn first_free_symbol(&self, function: Op) -> u32 {
        self.symbols_in(function).iter().map(|symbol| symbol.id.saturating_add(1)).max().unwrap_or(0)
    }

    /// The symbols in the types and attributes of `op` and of all that is nested in it. Some may come several times.
    pub fn symbols_in(&self, op: Op) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        let mut note = |size: &Expr| {
            size.for_each_atom(&mut |atom| match atom {
                Atom::Symbol(symbol) if *symbol != Symbol::UNKNOWN => symbols.push(*symbol),
                _ => {}
            });
        };
        for op in self.walk(op) {
            self.defined_by(op).flat_map(|value| self.ty(value).shape()).for_each(&mut note);
            match &self[op].kind {
                OpKind::Size(size) => note(size),
                OpKind::Bind(symbol) => note(&(*symbol).into()),
                OpKind::View(view) => {
                    let conditions = view.valid.iter().flat_map(|valid| [&valid.value, &valid.extent]);
                    view.map.iter().chain(conditions).for_each(&mut note);
                }
                _ => {}
            }
        }
        symbols
    }
}
