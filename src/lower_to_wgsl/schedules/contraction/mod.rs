//! Schedules for contractions: matrix products and, through a window view, convolutions.

mod blocks;
mod cooperative;
mod direct;
mod hardware_time;
mod problem;
mod software_tiles;
mod tiled;

use blocks::Product;
use cooperative::Cooperative;
use direct::Direct;
use problem::{Problem, Side};
use tiled::Tiled;

use super::{Plan, Schedule};
use crate::ir::Module;
use crate::lower_to_wgsl::choices::Choices;
use crate::lower_to_wgsl::packing::Blocking;
use crate::lower_to_wgsl::region::Region;
use crate::{DeviceClass, Target};

/// With at most this many rows, a matrix product is run as that many matrix-vector products.
const FEW_ROWS: i64 = 3;

/// A schedule that also says in which order it reads each operand.
trait ContractionSchedule: Schedule {
    fn blocking(&self, side: Side) -> Blocking;
}

pub(super) fn plan(
    module: &Module,
    region: &Region,
    is_constant: &[bool],
    target: &Target,
    choices: Choices<'_>,
) -> Plan {
    let choose = |problem: Problem, choices: Choices<'_>| -> Box<dyn ContractionSchedule> {
        match target.class {
            DeviceClass::Software => Box::new(software_tiles::choose(problem, choices)),
            DeviceClass::Hardware => match in_blocks(module, region, &problem, target, choices) {
                Some(schedule) => schedule,
                None => Box::new(Direct::for_hardware(problem, target, choices)),
            },
        }
    };
    let problem = Problem::new(module, region.roots[0], is_constant);
    let small = problem
        .with_one_row()
        .map(|(rows, problem)| (rows, FEW_ROWS, choose(problem, choices.of_small_kernel()) as Box<dyn Schedule>));
    let general = choose(problem.clone(), choices);
    let pack = |side: Side| general.blocking(side).pack(module, problem.operand(side).value, is_constant);
    Plan { packed: Side::BOTH.into_iter().flat_map(pack).collect(), general, small }
}

/// A hardware schedule that shares operands through workgroup memory, unless the problem is too thin for that.
fn in_blocks(
    module: &Module,
    region: &Region,
    problem: &Problem,
    target: &Target,
    choices: Choices<'_>,
) -> Option<Box<dyn ContractionSchedule>> {
    let product = Product::new(module, region, problem.clone())?;
    match Cooperative::new(module, &product, target, choices) {
        Some(cooperative) if choices.choose("matrices", true, [false]) => Some(Box::new(cooperative)),
        _ => Some(Box::new(Tiled::new(product, target, choices)?)),
    }
}
