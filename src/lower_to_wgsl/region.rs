//! What a schedule needs to know of a dispatch region.

use rustc_hash::FxHashMap;

use super::kernel::{Computed, Index, Kernel};
use crate::Result;
use crate::ir::expr::identity_index;
use crate::ir::{Block, Module, Op, OpKind, ScalarOp, Value};
use crate::passes::Loops;

/// A dispatch region that a schedule can handle.
pub(super) struct Region {
    pub body: Block,
    /// Its one root, or its reductions in order, or nothing for a map.
    pub roots: Vec<Op>,
    /// The loops of the roots, or for a map the shape of the results.
    pub loops: Loops,
    pub results: Vec<RegionResult>,
}

pub(super) struct RegionResult {
    pub value: Value,
    /// The element that each point of the loops computes.
    pub placement: Index,
}

impl Region {
    /// Finds the roots of the region `op`, and checks that the other ops fit their loops.
    pub fn analyze(module: &Module, op: Op) -> Result<Self> {
        let body = module.body(op);
        let misfit = |op: Op| {
            let name = module[op].kind.name();
            module[op].location.invalid(format!(
                "{name} does not fit the loops of its dispatch region; move it out, and it will get one"
            ))
        };
        let yielded = module.yielded(body);
        let map_shape = yielded.first().map_or(Vec::new(), |&first| module.ty(first).shape().to_vec());
        let loops =
            module.ops(body).find_map(|op| Loops::of(module, op)).unwrap_or(Loops { shape: map_shape, reduced: None });
        let mut roots = Vec::new();
        let mut placements: FxHashMap<Value, Index> = FxHashMap::default();
        for op in module.ops(body).filter(|&op| !module[op].kind.is_terminator()) {
            let data = &module[op];
            let is_root = Loops::of(module, op).is_some();
            let placement = if is_root && roots.is_empty() {
                loops.root_placement()
            } else if is_root || data.operands.iter().any(|operand| placements.contains_key(operand)) {
                loops.place(module, op, |value| placements.get(&value).map(Vec::as_slice)).ok_or_else(|| misfit(op))?
            } else if is_producer(&data.kind) {
                continue;
            } else {
                return Err(misfit(op));
            };
            roots.extend(is_root.then_some(op));
            placements.extend(data.results.iter().map(|&result| (result, placement.clone())));
        }
        let result = |&value: &Value| {
            let whole = (module.ty(value).is_tensor() && module.ty(value).shape() == loops.shape)
                .then(|| identity_index(&loops.shape));
            Ok(RegionResult { value, placement: placements.get(&value).cloned().or(whole).ok_or_else(|| misfit(op))? })
        };
        Ok(Self { body, results: yielded.iter().map(result).collect::<Result<_>>()?, roots, loops })
    }

    /// Computes and stores, at `points` of the loops, the results for which `wanted` is true.
    pub fn store(
        &self,
        kernel: &mut Kernel<'_>,
        outputs: &[Value],
        points: &[Index],
        computed: &Computed,
        wanted: impl Fn(&RegionResult) -> bool,
    ) {
        for (result, &binding) in self.results.iter().zip(outputs).filter(|(result, _)| wanted(result)) {
            let place = |point: &Index| result.placement.iter().map(|digit| digit.at(point)).collect();
            let indices: Vec<Index> = points.iter().map(place).collect();
            if self.loops.is_cropped(kernel.module.ty(result.value)) {
                kernel.store_inside(result.value, binding, &indices, computed);
            } else {
                kernel.store(result.value, binding, &indices, computed);
            }
        }
    }

    /// Computes and stores the results at those points whose condition holds, given the element of `root` at each.
    /// Elements of a wider float than its own are rounded.
    pub fn store_where(
        &self,
        kernel: &mut Kernel<'_>,
        outputs: &[Value],
        root: Value,
        points: &[(Value, Index, Value)],
    ) {
        let ty = kernel.module.ty(root).element();
        for together in points.chunk_by(|a, b| a.0 == b.0) {
            let rounded =
                |(_, point, element): &(_, Index, _)| (point.clone(), kernel.convert(ScalarOp::TruncF, *element, ty));
            let (points, elements): (Vec<Index>, Vec<Value>) = together.iter().map(rounded).unzip();
            let computed = [(root, elements)].into_iter().collect();
            kernel.when(together[0].0, |kernel| self.store(kernel, outputs, &points, &computed, |_| true));
        }
    }
}

fn is_producer(kind: &OpKind) -> bool {
    match kind {
        OpKind::Constant(constant) => constant.as_splat().is_some(),
        _ => matches!(kind, OpKind::Scalar(_) | OpKind::View(_) | OpKind::Generate(_) | OpKind::Concat(_)),
    }
}
