//! Schedules for attention. Both go through the keys block by block with a running softmax, and so store no scores.

mod blocks;
mod problem;
mod running;
mod single;

use blocks::Blocks;
use problem::Problem;
use single::Single;

use super::{Plan, Schedule};
use crate::Target;
use crate::ir::{Module, Op, Unweighted};

/// The elements in a vector load.
const RUN: i64 = 4;
/// With at most this many queries in a head, each gets a workgroup of its own.
const FEW_QUERIES: i64 = 4;

pub(super) fn plan(module: &Module, root: Op, unweighted: Unweighted, target: &Target) -> Plan {
    let problem = Problem::new(module, root, unweighted);
    let queries = problem.queries.clone();
    let single: Box<dyn Schedule> = Box::new(Single::new(problem.clone(), target));
    let (general, small) = match Blocks::new(problem, target).filter(|_| !queries.is_at_most(FEW_QUERIES)) {
        None => (single, None),
        Some(blocks) => {
            let small = queries.as_constant().is_none().then_some((queries, FEW_QUERIES, single));
            (Box::new(blocks) as Box<dyn Schedule>, small)
        }
    };
    Plan { general, small, packed: Vec::new() }
}
