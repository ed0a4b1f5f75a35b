//! Recognises attention by its structure: a contraction with a softmax of some elementwise function of another
//! contraction. It becomes `gl.attention`, whose kernel never stores the scores.
//!
//! The search goes backwards from the second contraction, and carries the index that it reads in terms of the scores'
//! own axes, `[batch.., query, key]`. So it does not matter how an exporter reshaped or transposed things on the way.

mod scores;
mod softmax;

use rustc_hash::FxHashSet;

use super::fusion::{binding_budget, bindings_of, sources};
use super::split::longest_sum;
use crate::ir::expr::{element_count, identity_index};
use crate::ir::{Builder, Contraction, Expr, Module, Op, OpKind, ScalarType, Value, Values, View};
use crate::{DeviceClass, Result, Target};
use scores::Scores;

/// With fewer keys, most of a workgroup would be idle.
const FEWEST_KEYS: i64 = 16;
/// A workgroup holds this many columns of sums. Each further set would compute the scores again.
const MOST_COLUMNS: i64 = 256;
/// One workgroup goes through all the keys of a query. With this few queries and more keys, split sums are faster.
const FEW_QUERIES: i64 = 64;
const MANY_KEYS: i64 = 8192;

/// A tensor, and the index at which it is read.
#[derive(Clone, PartialEq, Eq)]
struct Read {
    value: Value,
    index: Vec<Expr>,
}

/// The state of a search.
struct Search<'m> {
    module: &'m Module,
    /// The shape of the scores.
    shape: Vec<Expr>,
    /// The ops that `gl.attention` would stand for.
    matched: FxHashSet<Op>,
}

impl Search<'_> {
    /// The variable of the scores' index that counts the queries. That of the keys is the next.
    fn query_var(&self) -> u32 {
        self.shape.len() as u32 - 2
    }

    /// Whether nothing but the matched ops reads what they compute, apart from the result of `last`.
    fn is_closed(&self, last: Op) -> bool {
        let inner = self.matched.iter().filter(|&&op| op != last).flat_map(|&op| &self.module[op].results);
        inner.flat_map(|&result| self.module.uses(result)).all(|used| self.matched.contains(&used.op))
    }
}

/// The loops of the second contraction, by what they do in attention.
struct Roles {
    extents: Vec<Expr>,
    batch: Vec<usize>,
    query: usize,
    key: usize,
    column: usize,
}

impl Roles {
    fn of(loops: &Contraction, extents: Vec<Expr>, [weights, values]: [&[usize]; 2]) -> Option<Self> {
        let (results, key) = (0..loops.result_rank, loops.result_rank);
        let query = results.clone().rfind(|index| !values.contains(index))?;
        let column = results.clone().rfind(|index| !weights.contains(index))?;
        let batch: Vec<usize> = results.filter(|&index| index != query && index != column).collect();
        let fits = extents.len() == key + 1
            && (weights.contains(&key) && values.contains(&key))
            && batch.iter().all(|index| weights.contains(index) || extents[*index] == 1);
        fits.then_some(Self { extents, batch, query, key, column })
    }

    /// The batch's loops and then these two.
    fn order(&self, last: [usize; 2]) -> Vec<usize> {
        [&self.batch[..], &last].concat()
    }

    fn shape(&self, order: &[usize]) -> Vec<Expr> {
        order.iter().map(|&index| self.extents[index].clone()).collect()
    }
}

/// The digits of `index`, whose axes are the loops `order`, for a tensor whose axes are the loops `wanted`.
fn reordered(index: &[Expr], order: &[usize], wanted: &[usize]) -> Vec<Expr> {
    wanted.iter().filter_map(|own| Some(index[order.iter().position(|other| other == own)?].clone())).collect()
}

/// Replaces the contraction `op` if it ends an attention that is worth fusing.
///
/// On a software rasteriser none is: the scores cost less to store than the barriers that would save it.
pub(super) fn recognise(module: &mut Module, op: Op, loops: &Contraction, target: &Target) -> Result<()> {
    if target.class == DeviceClass::Hardware && !replace(module, op, loops, 0, target)? {
        replace(module, op, loops, 1, target)?;
    }
    Ok(())
}

/// Tries the operand at `side` as the weights.
fn replace(module: &mut Module, op: Op, loops: &Contraction, side: usize, target: &Target) -> Result<bool> {
    let operands = module[op].operands.clone();
    let (weights, values) = (operands[side], operands[1 - side]);
    let axes: [&[usize]; 2] = if side == 0 { [&loops.lhs, &loops.rhs] } else { [&loops.rhs, &loops.lhs] };
    let extents = loops.extents(module.ty(operands[0]).shape(), module.ty(operands[1]).shape());
    let Some(roles) = extents.and_then(|extents| Roles::of(loops, extents, axes)).filter(|roles| pays(roles, target))
    else {
        return Ok(false);
    };
    let order = roles.order([roles.query, roles.key]);
    let mut search = Search { module, shape: roles.shape(&order), matched: [op].into_iter().collect() };
    let weights = Read { value: weights, index: reordered(&identity_index(&search.shape), &order, axes[0]) };
    let Some((scores, unweighted)) = search.softmax(weights) else { return Ok(false) };
    let Some(scores) = Scores::find(&mut search, scores).filter(|_| search.is_closed(op)) else { return Ok(false) };

    let tensors = scores.tensors().chain([values]).flat_map(|tensor| sources(module, tensor, |_| false));
    let bindings = tensors.chain(module[op].results.clone()).map(|tensor| bindings_of(module, tensor, target));
    if bindings.sum::<u64>() > binding_budget(target) || module.ty(values).element() == ScalarType::F64 {
        return Ok(false);
    }

    let mut b = Builder::before(module, op);
    let shape = roles.shape(&order);
    let mut operands: Values = scores.factors(&mut b, &shape)?.into_iter().collect();
    let order = roles.order([roles.key, roles.column]);
    operands.push(b.view(values, View::new(roles.shape(&order), |index| reordered(index, &order, axes[1])))?);
    operands.extend(scores.others(&mut b, &shape)?);
    let attention = b.push_checked(OpKind::Attention(unweighted), &operands, None)?;
    scores.add_body(&mut b, attention)?;

    let (order, declared) = (roles.order([roles.query, roles.column]), (0..loops.result_rank).collect::<Vec<_>>());
    let view = View::new(roles.shape(&declared), |index| reordered(index, &declared, &order));
    let result = b.view(b.module[attention].results[0], view)?;
    module.replace_op(op, &[result]);
    Ok(true)
}

fn pays(roles: &Roles, target: &Target) -> bool {
    let keys = &roles.extents[roles.key];
    let queries = element_count(&roles.shape(&roles.batch)) * &roles.extents[roles.query];
    let most_keys = if queries.is_at_most(FEW_QUERIES) { MANY_KEYS } else { i64::MAX }.min(longest_sum(target));
    roles.extents[roles.column].is_at_most(MOST_COLUMNS)
        && keys.as_constant().is_none_or(|keys| (FEWEST_KEYS..=most_keys).contains(&keys))
}
