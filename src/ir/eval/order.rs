//! The tensor ops in which the order of elements matters.

use super::{Datum, Evaluator, arrays};
use crate::Result;
use crate::ir::{Elements, Op, ScalarType};

impl Evaluator<'_> {
    pub(super) fn scan(&mut self, op: Op, axis: usize, shape: &[usize], operands: &[Datum]) -> Result<Vec<Datum>> {
        let (module, stride) = (self.module, arrays::row_major_strides(shape)[axis]);
        let mut columns = vec![Vec::new(); operands.len()];
        for position in 0..shape.iter().product() {
            let mut elements: Vec<_> =
                operands.iter().map(|operand| Datum::Scalar(operand.bits_at(position))).collect();
            if position / stride % shape[axis] > 0 {
                let before = columns.iter().map(|column| Datum::Scalar(column[position - stride]));
                elements = self.run_block(module.body(op), before.chain(elements))?;
            }
            columns.iter_mut().zip(elements).for_each(|(column, element)| column.push(element.bits_at(0)));
        }
        let types = module[op].results.iter().map(|&result| module.ty(result).element());
        Ok(types.zip(columns).map(|(ty, column)| Datum::Array(Elements::from_bits(ty, shape, column))).collect())
    }
}

pub(super) fn sort(keys: &Elements) -> Elements {
    let length = keys.shape().last().copied().unwrap_or(1);
    let rows = (0..keys.len()).step_by(length.max(1)).flat_map(|start| {
        let mut positions: Vec<usize> = (0..length).collect();
        positions.sort_by_key(|position| keys.element().to_signed(keys.bits_at(start + position)));
        positions
    });
    Elements::from_bits(ScalarType::I32, keys.shape(), rows.map(|position| position as u64))
}

pub(super) fn scatter(targets: &Elements, shape: Vec<usize>) -> Elements {
    let mut writers = vec![0; shape.iter().product()];
    for (writer, target) in (1..).zip(targets.iter()) {
        if let Some(slot) = writers.get_mut(target as usize) {
            *slot = writer;
        }
    }
    Elements::from_bits(ScalarType::I32, shape, writers)
}
