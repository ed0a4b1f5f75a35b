//! Schedules for attention. Both go through the keys block by block with a running softmax, and so store no scores.

mod blocks;
mod problem;
mod running;
mod single;

use blocks::Blocks;
use problem::Problem;
use single::Single;

use super::{Plan, RUN, Schedule};
use crate::Target;
use crate::ir::{Module, Op, Unweighted};
use crate::lower_to_wgsl::choices::Choices;

/// With at most this many queries in a head, each gets a workgroup of its own.
const FEW_QUERIES: i64 = 4;

pub(super) fn plan(module: &Module, root: Op, unweighted: Unweighted, target: &Target, choices: Choices<'_>) -> Plan {
    let problem = Problem::new(module, root, unweighted);
    let queries = problem.queries.clone();
    let single = |choices| Box::new(Single::new(problem.clone(), target, choices)) as Box<dyn Schedule>;
    let blocks = (!queries.is_at_most(FEW_QUERIES)).then(|| Blocks::new(problem.clone(), target, choices));
    let Some(blocks) = blocks.flatten() else {
        return Plan { general: single(choices), small: None, packed: Vec::new() };
    };
    let small = queries.as_constant().is_none().then(|| (queries, FEW_QUERIES, single(choices.of_small_kernel())));
    Plan { general: Box::new(blocks), small, packed: Vec::new() }
}
