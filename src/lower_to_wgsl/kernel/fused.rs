//! The seam between fusion and scheduling: a schedule asks for some elements of a value of its region, and the ops that
//! produce them are computed on the spot.

use rustc_hash::FxHashMap;

use super::{Kernel, Source};
use crate::ir::expr::linearize;
use crate::ir::{Expr, Op, OpKind, ScalarOp, Type, Value, View};

/// The position of an element in a tensor.
pub(in crate::lower_to_wgsl) type Index = Vec<Expr>;

/// The results of the region's roots that a schedule holds: one for each index that it asks for, or one for all.
pub(in crate::lower_to_wgsl) type Computed = FxHashMap<Value, Vec<Value>>;

/// A view's index is computed as it stands, and not composed further, once it has more atoms than this.
pub(in crate::lower_to_wgsl) const LARGEST_INDEX: usize = 400;

/// What one request has found so far.
struct Request<'a> {
    computed: &'a Computed,
    found: FxHashMap<(Value, Vec<Index>), Vec<Value>>,
}

impl Kernel<'_> {
    /// The elements of `value` at `indices`. An index outside the tensor gives some harmless value.
    pub fn load(&mut self, value: Value, indices: &[Index], computed: &Computed) -> Vec<Value> {
        self.elements(value, indices, &mut Request { computed, found: FxHashMap::default() })
    }

    /// Computes the elements of the region's result `value` at `indices`, and stores them in `binding`.
    pub fn store(&mut self, value: Value, binding: Value, indices: &[Index], computed: &Computed) {
        let values = self.load(value, indices, computed);
        let shape = self.module.ty(value).shape().to_vec();
        let offsets: Vec<_> = indices.iter().map(|index| linearize(index, &shape)).collect();
        self.write(binding, &offsets, &values);
    }

    /// The same for those of `indices` that are inside the tensor.
    pub fn store_inside(&mut self, value: Value, binding: Value, indices: &[Index], computed: &Computed) {
        let shape = self.module.ty(value).shape().to_vec();
        let is_inside = |index: &Index| {
            let conditions: Vec<_> =
                index.iter().zip(&shape).map(|(digit, size)| self.is_in_range(digit, size)).collect();
            self.all(conditions)
        };
        let conditions: Vec<Value> = indices.iter().map(is_inside).collect();
        let mut done = 0;
        for together in conditions.chunk_by(|a, b| a == b) {
            let range = done..done + together.len();
            done = range.end;
            let part = computed
                .iter()
                .map(|(&root, held)| (root, held.iter().copied().cycle().skip(range.start).take(range.len()).collect()))
                .collect();
            self.when(together[0], |kernel| kernel.store(value, binding, &indices[range], &part));
        }
    }

    fn elements(&mut self, value: Value, indices: &[Index], request: &mut Request<'_>) -> Vec<Value> {
        if let Some(held) = request.computed.get(&value) {
            return held.iter().copied().cycle().take(indices.len()).collect();
        }
        if self.module.uses(value).len() < 2 {
            return self.produce(value, indices, request);
        }
        let key = (value, indices.to_vec());
        if let Some(found) = request.found.get(&key) {
            return found.clone();
        }
        let values = self.produce(value, indices, request);
        request.found.insert(key, values.clone());
        values
    }

    fn produce(&mut self, value: Value, indices: &[Index], request: &mut Request<'_>) -> Vec<Value> {
        let ty = self.module.ty(value).clone();
        let splat = |kernel: &mut Self, bits| vec![kernel.constant(ty.element(), bits); indices.len()];
        match self.sources.get(&value).cloned() {
            _ if ty.shape().iter().any(|size| *size == 0) => return splat(self, 0),
            Some(Source::Parameter(argument)) => return vec![argument; indices.len()],
            Some(Source::Buffer { binding, shape, layout }) => {
                let rearranged =
                    layout.map(|layout| indices.iter().map(|index| layout.source_index(index)).collect::<Vec<_>>());
                let offsets = self.offsets(rearranged.as_deref().unwrap_or(indices), &shape);
                return self.read(binding, &offsets);
            }
            None => {}
        }
        let Some(op) = self.module.producer(value) else { return splat(self, 0) };
        let operands = self.module[op].operands.clone();
        match self.module[op].kind.clone() {
            OpKind::Scalar(scalar) => {
                let columns: Vec<_> =
                    operands.iter().map(|&operand| self.elements(operand, indices, request)).collect();
                let row = |position: usize| columns.iter().map(|column| column[position]).collect::<Vec<_>>();
                let outer = std::mem::replace(&mut self.location, self.module[op].location.clone());
                let values = (0..indices.len())
                    .map(|position| self.compute(scalar.into(), &row(position), ty.element().into()))
                    .collect();
                self.location = outer;
                values
            }
            OpKind::View(view) => self.view(&view, &operands, indices, request),
            OpKind::Concat(axis) => self.concat(axis, &operands, indices),
            OpKind::Generate(_) => indices.iter().map(|index| self.generate(op, index)).collect(),
            // Region checks have left nothing else but splat constants.
            _ => splat(self, self.module.splat_bits(value).unwrap_or(0)),
        }
    }

    fn view(&mut self, view: &View, operands: &[Value], indices: &[Index], request: &mut Request<'_>) -> Vec<Value> {
        let mut inner: Vec<Index> = indices.iter().map(|index| view.source_index(index)).collect();
        let source_shape = self.module.ty(operands[0]).shape().to_vec();
        for (digit, size) in inner.iter_mut().flat_map(|index| index.iter_mut().zip(&source_shape)) {
            if digit.complexity() > LARGEST_INDEX {
                let value = self.index(digit);
                *digit = self.clamp_value(value, size);
            }
        }
        let mut values = self.elements(operands[0], &inner, request);
        if let Some(&fill) = operands.get(1) {
            let fill = self.load(fill, &[Vec::new()], &Computed::default())[0];
            for (value, index) in values.iter_mut().zip(indices) {
                let conditions: Vec<_> =
                    view.valid.iter().map(|valid| self.is_in_range(&valid.value.at(index), &valid.extent)).collect();
                let is_valid = self.all(conditions);
                *value = self.scalar(ScalarOp::Select, &[is_valid, *value, fill]);
            }
        }
        values
    }

    /// Searches for each element's part by halves. Elements that provably fall on the same side branch together.
    fn concat(&mut self, axis: usize, parts: &[Value], indices: &[Index]) -> Vec<Value> {
        if let [only] = parts {
            return self.load(*only, indices, &Computed::default());
        }
        let (low, high) = parts.split_at(parts.len() / 2);
        let boundary: Expr = low.iter().map(|&part| self.module.ty(part).shape()[axis].clone()).sum();
        let element = Type::from(self.module.ty(parts[0]).element());
        let sides: Vec<_> = indices.iter().map(|index| (self.is_in_range(&index[axis], &boundary), index)).collect();
        let mut values = Vec::new();
        for together in sides.chunk_by(|a, b| a.0 == b.0) {
            values.extend(self.choose(together[0].0, vec![element.clone(); together.len()], |kernel, is_low| {
                let mut indices: Vec<Index> = together.iter().map(|&(_, index)| index.clone()).collect();
                if !is_low {
                    indices.iter_mut().for_each(|index| index[axis] = &index[axis] - &boundary);
                }
                kernel.concat(axis, if is_low { low } else { high }, &indices)
            }));
        }
        values
    }

    fn generate(&mut self, op: Op, index: &[Expr]) -> Value {
        let shape = self.module.ty(self.module[op].results[0]).shape().to_vec();
        // Its assertions are about real elements, so it must not be run anywhere else.
        let index: Index = index.iter().zip(&shape).map(|(digit, size)| self.clamp(digit, size)).collect();
        self.generated_element(op, index)
    }
}
