//! What a schedule needs to know of a dispatch region.

use rustc_hash::FxHashMap;

use super::kernel::{Computed, Index, Kernel, LARGEST_INDEX};
use crate::Result;
use crate::ir::expr::{identity_index, linearize};
use crate::ir::{Block, Constant, Expr, Module, Op, OpKind, ScalarOp, Value};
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
        OpKind::Constant(constant) => Constant::as_splat(constant).is_some(),
        _ => matches!(kind, OpKind::Scalar(_) | OpKind::View(_) | OpKind::Generate(_) | OpKind::Concat(_)),
    }
}

/// Where a value's element is read from: in the largest tensor that it is computed from, through views.
pub(super) struct Access {
    pub tensor: Value,
    /// The index in that tensor.
    pub index: Index,
    /// The row-major offset of that index.
    pub offset: Expr,
    /// Whether the element is sometimes a fill value.
    pub is_padded: bool,
    /// How many elementwise ops it goes through, and how many other tensors those read.
    pub steps: i64,
    pub companions: i64,
}

impl Access {
    pub fn of(module: &Module, mut value: Value, mut index: Index) -> Self {
        let (mut is_padded, mut steps, mut companions) = (false, 0, 0);
        while let Some(op) = module.producer(value) {
            let operands = &module[op].operands;
            match &module[op].kind {
                OpKind::View(view) => {
                    // Each reshape of a transpose can double an index.
                    let inner = view.source_index(&index);
                    if inner.iter().any(|digit| digit.complexity() > LARGEST_INDEX) {
                        break;
                    }
                    (value, index) = (operands[0], inner);
                    is_padded |= !view.valid.is_empty();
                }
                OpKind::Scalar(_) => {
                    let Some(largest) = operands.iter().copied().rev().max_by_key(|&other| variety(module, other))
                    else {
                        break;
                    };
                    let is_companion = |&&other: &&Value| other != largest && variety(module, other).0 > 0;
                    (steps, companions) = (steps + 1, companions + operands.iter().filter(is_companion).count() as i64);
                    value = largest;
                }
                _ => break,
            }
        }
        Self { tensor: value, offset: linearize(&index, module.ty(value).shape()), index, is_padded, steps, companions }
    }

    /// How far the offset moves with the first step of variable `var`, taking every unknown size as large and odd.
    pub fn stride(&self, var: usize, vars: usize) -> i64 {
        let offset_at = |step| {
            let index: Vec<i64> = (0..vars).map(|other| if other == var { step } else { 0 }).collect();
            self.offset.evaluate(&index, &|_| Some(1023)).unwrap_or(0)
        };
        (offset_at(1) - offset_at(0)).abs()
    }
}

/// The number of axes along which `value` changes, and whether it repeats nothing along those.
fn variety(module: &Module, value: Value) -> (usize, bool) {
    let ty = module.ty(value);
    match module.producer(value).map(|op| (&module[op].kind, &module[op].operands)) {
        Some((OpKind::View(view), operands)) => {
            let axes = (0..ty.rank() as u32).filter(|&axis| view.map.iter().any(|digit| digit.uses_var(axis)));
            (axes.count(), ty.element_count().is_at_most(module.ty(operands[0]).element_count()))
        }
        Some((OpKind::Constant(_), _)) => (0, false),
        _ => (ty.rank(), true),
    }
}
