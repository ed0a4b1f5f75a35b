//! Schedules for contractions: matrix products and, through a window view, convolutions.

mod direct;
mod problem;
mod software_tiles;
mod tiled;

use direct::Direct;
use problem::{Problem, Side};
use tiled::Tiled;

use super::{Plan, Schedule};
use crate::ir::{Module, Op};
use crate::lower_to_wgsl::choices::Choices;
use crate::lower_to_wgsl::packing::Blocking;
use crate::{DeviceClass, Target};

/// With at most this many rows, a matrix product is run as that many matrix-vector products.
const FEW_ROWS: i64 = 3;

/// A schedule that also says in which order it reads each operand.
trait ContractionSchedule: Schedule {
    fn blocking(&self, side: Side) -> Blocking;
}

pub(super) fn plan(module: &Module, root: Op, is_constant: &[bool], target: &Target, choices: Choices<'_>) -> Plan {
    let choose = |problem: Problem, choices: Choices<'_>| -> Box<dyn ContractionSchedule> {
        match target.class {
            DeviceClass::Software => Box::new(software_tiles::choose(problem, choices)),
            DeviceClass::Hardware => match Tiled::new(problem.clone(), target) {
                Some(tiled) => Box::new(tiled),
                None => Box::new(Direct::for_hardware(problem, target)),
            },
        }
    };
    let problem = Problem::new(module, root, is_constant);
    let small = problem
        .with_one_row()
        .map(|(rows, problem)| (rows, FEW_ROWS, choose(problem, choices.of_small_kernel()) as Box<dyn Schedule>));
    let general = choose(problem.clone(), choices);
    let pack = |side: Side| general.blocking(side).pack(module, problem.operand(side).value, is_constant);
    Plan { packed: Side::BOTH.into_iter().flat_map(pack).collect(), general, small }
}
