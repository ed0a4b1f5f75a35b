//! What a dispatch region does, for profiles: its arithmetic, and the memory that it must touch.

use super::kernel::Kernel;
use crate::ir::expr::element_count;
use crate::ir::{Cost, Definition, Expr, Module, Op, OpKind, ScalarClass, Value};

impl Kernel<'_> {
    /// The cost of the region `op`, in terms of this kernel's arguments. A size that only the cost needs becomes one.
    pub(super) fn cost(&mut self, op: Op) -> Cost {
        let (module, body) = (&*self.module, self.module.body(op));
        let tensors = module[body].arguments.iter().filter(|&&argument| module.ty(argument).is_tensor());
        let read = tensors.map(|&tensor| bytes(module, tensor, elements_read(module, tensor)));
        let written = module[op].results.iter().map(|&result| bytes(module, result, module.ty(result).element_count()));
        let totals: [Expr; 2] = [module.ops(body).map(|op| operations(module, op)).sum(), read.chain(written).sum()];
        let [operations, bytes] = totals.map(|total| {
            total.replace_atoms(&mut |atom| {
                let symbol = Expr::from(atom.clone()).as_symbol()?;
                let parameter = self.parameter(symbol.into());
                let Definition::Argument(_, position) = self.module.definition(parameter) else { return None };
                Some(Cost::argument(position))
            })
        });
        Cost { operations, bytes }
    }
}

fn bytes(module: &Module, tensor: Value, elements: Expr) -> Expr {
    (elements * i64::from(module.ty(tensor).element().storage_bits())).ceil_div(8)
}

/// A product and its addition count as two. Any other arithmetic on floats is one, and a comparison or a cast is none.
fn operations(module: &Module, op: Op) -> Expr {
    let data = &module[op];
    let on_floats = || {
        let is_arithmetic = |&op: &Op| match module[op].kind {
            OpKind::Scalar(scalar) => matches!(scalar.class(), ScalarClass::Float(_)),
            _ => false,
        };
        module.walk(op).into_iter().filter(is_arithmetic).count() as i64
    };
    let shape = |position: usize| module.ty(data.operands[position]).shape();
    match &data.kind {
        OpKind::Contract(loops) => element_count(&loops.extents(shape(0), shape(1)).unwrap_or_default()) * 2,
        OpKind::Reduce(_) | OpKind::Scan(_) => element_count(shape(0)) * on_floats(),
        OpKind::Scalar(_) | OpKind::Generate(_) => module.ty(data.results[0]).element_count() * on_floats(),
        OpKind::Attention(_) => match (shape(0), shape(2)) {
            ([queries @ .., depth], [.., keys, width]) => element_count(queries) * keys * (depth + width) * 2,
            _ => Expr::default(),
        },
        OpKind::Transform(transform) => {
            let entries = transform.matrix.iter().flatten().filter(|&&bits| bits != 0).count() as i64;
            let mut shape = shape(0).to_vec();
            let along = |&axis: &usize| {
                shape[axis] = entries.into();
                let products = element_count(&shape);
                shape[axis] = (transform.matrix.len() as i64).into();
                products * 2
            };
            transform.axes.iter().map(along).sum()
        }
        _ => Expr::default(),
    }
}

/// A slice or a gather reads only a part of a tensor, and anything else is taken to read all of it.
fn elements_read(module: &Module, tensor: Value) -> Expr {
    let all = module.ty(tensor).element_count();
    let reach = |op: Op| match module[op].kind {
        OpKind::View(_) => module.ty(module[op].results[0]).element_count(),
        OpKind::Generate(_) if module.walk(op).into_iter().all(|nested| module[nested].kind != OpKind::For) => {
            module.ty(module[op].results[0]).element_count()
        }
        _ => all.clone(),
    };
    all.lesser(module.uses(tensor).iter().map(|used| reach(used.op)).sum::<Expr>())
}
