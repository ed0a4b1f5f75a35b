//! Attention with a workgroup for each query, as in decoding, where every key and value is read once.
//!
//! For each block of keys, an invocation first scores one key. Then the invocations lie along the columns, for
//! coalesced loads of the values, and each such line of them takes a share of the block's keys. The lines keep running
//! softmaxes of their own, which are merged only at the end.

use super::RUN;
use super::problem::{Matrix, Problem};
use super::running::Running;
use crate::Target;
use crate::ir::{Expr, ScalarType, Value};
use crate::lower_to_wgsl::choices::Choices;
use crate::lower_to_wgsl::kernel::Kernel;
use crate::lower_to_wgsl::region::Region;
use crate::lower_to_wgsl::schedules::cooperate::Team;
use crate::lower_to_wgsl::schedules::{
    Launch, Schedule, plain_workgroup_size, power_of_two_above, tuned_workgroup_size, typical,
};

/// How many steps of a product, and how many keys' values, are loaded together, to hide the wait for memory.
const STEPS_TOGETHER: i64 = 16;
const KEYS_TOGETHER: i64 = 8;

pub(super) struct Single {
    problem: Problem,
    /// The invocations in a workgroup, and so the keys in a block.
    size: i64,
    /// The invocations in a line.
    lanes: i64,
}

impl Single {
    pub fn new(problem: Problem, target: &Target, choices: Choices<'_>) -> Self {
        let size = tuned_workgroup_size(plain_workgroup_size(target), target, choices);
        Self { lanes: power_of_two_above(typical(&problem.columns.ceil_div(RUN))).min(size), size, problem }
    }
}

impl Schedule for Single {
    fn name(&self) -> String {
        self.problem.name()
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let Self { ref problem, size, lanes } = *self;
        let (workgroups, at) = problem.position(kernel, 1, lanes * RUN);
        let (local, query) = (kernel.local_id(size), &at.first_query);
        let lines =
            Team { member: local.floor_div(lanes), members: size / lanes, team: local.modulo(lanes), teams: lanes };
        let columns: Vec<Expr> = (0..RUN).map(|column| &at.first_column + &lines.team * RUN + column).collect();
        let scores = kernel.shared(size, ScalarType::F32);

        let (zero, start) = (kernel.number(0.0), Running::new(kernel, columns.len()).carried());
        let gathered = kernel.repeat(&problem.keys.ceil_div(size), &start, |kernel, block, carried| {
            let key = &block * size + &local;
            let product = kernel.repeat(&problem.depth.ceil_div(STEPS_TOGETHER), &[zero], |kernel, part, sum| {
                let [queries, keys] = [(Matrix::Queries, query), (Matrix::Keys, &key)].map(|(matrix, row)| {
                    let steps = (0..STEPS_TOGETHER).map(|step| [row.clone(), &part * STEPS_TOGETHER + step]);
                    problem.load(kernel, &at, matrix, &steps.collect::<Vec<_>>())
                });
                vec![queries.into_iter().zip(keys).fold(sum[0], |sum, (a, b)| kernel.multiply_add(a, b, Some(sum)))]
            });
            let score = problem.scores(kernel, &at, &[[query.clone(), key]], &product);
            kernel.write(scores, std::slice::from_ref(&local), &score);
            kernel.barrier();

            let together = KEYS_TOGETHER.min(lanes);
            let gathered = kernel.repeat(&(lanes / together).into(), carried, |kernel, part, carried| {
                let mut running = Running::resume(carried);
                let places: Vec<Expr> =
                    (0..together).map(|key| (&part * together + key) * lines.members + &lines.member).collect();
                let scores = kernel.read(scores, &places);
                running.admit(kernel, &scores);
                for (place, score) in places.iter().zip(scores) {
                    let elements: Vec<_> =
                        columns.iter().map(|column| [&block * size + place, column.clone()]).collect();
                    let values = problem.load(kernel, &at, Matrix::Values, &elements);
                    let weight = running.weigh(kernel, score);
                    running.add(kernel, weight, &values);
                }
                running.carried()
            });
            kernel.barrier();
            gathered
        });

        let merged = lines.combine(kernel, gathered, |kernel, first, second| {
            let mut running = Running::resume(first);
            running.merge(kernel, &Running::resume(second));
            running.carried()
        });
        let is_first = kernel.is_in_range(&lines.member, &1.into());
        kernel.when(is_first, |kernel| {
            problem.store(kernel, (region, outputs), &at, (query, &columns), &Running::resume(&merged))
        });
        Launch { workload: workgroups, tile: 1, workgroup_size: size }
    }
}
