//! Scans a row that is too long for one workgroup.

use super::{are_few, copy_body, from_parts, in_parts, longest_sum};
use crate::ir::expr::element_count;
use crate::ir::{Builder, Elements, Module, Op, OpKind, Reduction, Value, Values, View};
use crate::{Result, Target};

/// The length of one part of a split scan.
const SCAN_PART: i64 = 1024;

/// Scans each part, then the parts' totals, and puts those before the parts. Returns the scan that may still be long.
pub(super) fn split_scan(module: &mut Module, op: Op, scan: &Reduction, target: &Target) -> Result<Vec<Op>> {
    let (shape, axis) = (module.ty(module[op].operands[0]).shape().to_vec(), scan.axes[0]);
    let (length, part) = (&shape[axis], SCAN_PART.min(longest_sum(target)));
    let rows = element_count(&[&shape[..axis], &shape[axis + 1..]].concat());
    let has_few_rows = are_few(&rows, target);
    let should_split = match length.as_constant() {
        Some(length) => length > longest_sum(target) || (has_few_rows && length > 8 * part),
        None => has_few_rows && !length.is_at_most(8 * part),
    };
    if !should_split {
        return Ok(Vec::new());
    }

    let (mut b, parts) = (Builder::before(module, op), length.ceil_div(part));
    let scan_along = |b: &mut Builder<'_>, axis: usize, operands: &[Value]| -> Result<(Op, Values)> {
        let kind = OpKind::Scan(Reduction { axes: vec![axis], identities: scan.identities.clone() });
        let level = b.push_checked(kind, operands, None)?;
        copy_body(b.module, op, level);
        Ok((level, b.module[level].results.clone()))
    };
    let cut = b.module[op].operands.clone().into_iter().zip(&scan.identities);
    let cut = cut.map(|(operand, &identity)| in_parts(&mut b, operand, axis, [&parts, &part.into()], identity));
    let cut = cut.collect::<Result<Values>>()?;
    let (_, within) = scan_along(&mut b, axis + 1, &cut)?;

    let cut_shape = b.shape(cut[0]);
    let total_before = View::new([&cut_shape[..=axis], &shape[axis + 1..]].concat(), |index| {
        [&index[..axis], &[&index[axis] - 1, (part - 1).into()], &index[axis + 1..]].concat()
    });
    let totals = within.iter().zip(&scan.identities).map(|(&scanned, &identity)| {
        let fill = b.elements(Elements::splat(b.ty(scanned).element(), [], identity));
        b.filled_view(scanned, total_before.clone().padded(&cut_shape), fill)
    });
    let totals = totals.collect::<Result<Values>>()?;
    let (across, before) = scan_along(&mut b, axis, &totals)?;

    let spread =
        View::new(&shape[..], |index| [&index[..axis], &[index[axis].floor_div(part)], &index[axis + 1..]].concat());
    let mut sides = before.iter().map(|&total| b.view(total, spread.clone())).collect::<Result<Values>>()?;
    for &scanned in &within {
        sides.push(from_parts(&mut b, scanned, axis, &shape, part)?);
    }
    let results = (0..within.len()).map(|position| {
        b.generate(&shape[..], b.ty(within[position]).element(), &sides, |b, index, sides| {
            let elements = sides.iter().map(|&side| b.extract(side, index)).collect::<Result<Values>>()?;
            Ok(b.module.inline_body(op, &elements, b.position)[position])
        })
    });
    let results = results.collect::<Result<Values>>()?;
    module.replace_op(op, &results);
    Ok(parts.as_constant().map(|_| across).into_iter().collect())
}
