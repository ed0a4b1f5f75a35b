//! Attention with a workgroup for each block of queries: two tiled matrix products, back to back.
//!
//! The invocations form a grid. Each has four queries, and for those a run of four keys of the current block, and a few
//! runs of the result's columns. The operands pass through workgroup memory in slabs, and so do the weights, since the
//! invocations that share a query each need all of its weights. Every access to that memory is a vector of four, and
//! neighbouring invocations read the same one or neighbouring ones.

use super::RUN;
use super::problem::{Matrix, Position, Problem};
use super::running::{Running, largest};
use crate::ir::expr::element_count;
use crate::ir::{Expr, ScalarType, Value};
use crate::lower_to_wgsl::choices::Choices;
use crate::lower_to_wgsl::kernel::Kernel;
use crate::lower_to_wgsl::region::Region;
use crate::lower_to_wgsl::schedules::{Launch, Schedule, power_of_two_above, power_of_two_below, typical};
use crate::{DeviceClass, Target};

/// The steps of the queries' and the keys' products between two barriers.
const SLAB: i64 = 16;
/// The most runs of columns that an invocation sums for each of its queries.
const MOST_COLUMN_RUNS: i64 = 4;
/// The most of those runs for which it has the registers to sum a block apart.
const MOST_RUNS_APART: i64 = 2;
/// About how many workgroups keep a GPU busy.
const BUSY_WORKGROUPS: i64 = 64;

pub(super) struct Blocks {
    problem: Problem,
    /// The sides of the grid of invocations.
    query_lanes: i64,
    key_lanes: i64,
    column_runs: i64,
}

/// One invocation, and the memory of its workgroup.
struct Invocation<'a> {
    schedule: &'a Blocks,
    at: Position,
    local: Expr,
    query_lane: Expr,
    key_lane: Expr,
    /// A slab of queries and one of keys, or a slab of values.
    slabs: Value,
    /// The block's weights, query by query.
    weights: Value,
    /// A number from each invocation for each of its queries.
    exchange: Value,
}

/// The positions of the run with this number.
fn run(number: &Expr) -> impl Iterator<Item = Expr> + use<> {
    let first = number * RUN;
    (0..RUN).map(move |within| &first + within)
}

impl Blocks {
    /// `None` if it does not suit the target.
    pub fn new(problem: Problem, target: &Target, choices: Choices<'_>) -> Option<Self> {
        let runs = typical(&problem.columns.ceil_div(RUN));
        let key_lanes = if runs <= 8 * (MOST_COLUMN_RUNS - 1) { 8 } else { 16 };
        let (heads, queries) = (typical(&element_count(&problem.batch)), typical(&problem.queries));
        let mut query_lanes = 128 / key_lanes;
        // Smaller blocks read the keys more often, but there are more of them, and less of the last is wasted.
        if heads * queries < BUSY_WORKGROUPS * query_lanes * RUN || power_of_two_above(queries) < query_lanes * RUN {
            query_lanes /= 2;
        }
        let with = |[query_lanes, key_lanes]: [i64; 2]| {
            let column_runs = ((runs - 1) / key_lanes + 1).min(MOST_COLUMN_RUNS);
            let schedule = Self { problem: problem.clone(), query_lanes, key_lanes, column_runs };
            let fits = schedule.size() <= target.workgroup_size.into()
                && schedule.memory().iter().sum::<i64>() * 4 <= target.workgroup_bytes.into();
            (target.class == DeviceClass::Hardware && fits).then_some(schedule)
        };
        with([query_lanes, key_lanes])?;
        let others = [[16, 16], [16, 8], [8, 16], [8, 8], [4, 16]].into_iter().filter(|&grid| with(grid).is_some());
        with(choices.choose("invocations along queries and keys", [query_lanes, key_lanes], others))
    }

    fn size(&self) -> i64 {
        self.query_lanes * self.key_lanes
    }

    fn queries(&self) -> i64 {
        self.query_lanes * RUN
    }

    fn keys(&self) -> i64 {
        self.key_lanes * RUN
    }

    fn columns(&self) -> i64 {
        self.key_lanes * self.column_runs * RUN
    }

    /// The lengths of the slabs, the weights and the exchange.
    fn memory(&self) -> [i64; 3] {
        [SLAB * (self.queries() + self.keys()), self.queries() * self.keys(), self.size() * RUN]
    }
}

impl Invocation<'_> {
    /// This invocation's queries, counted in the block.
    fn queries(&self) -> impl Iterator<Item = Expr> {
        (0..RUN).map(|query| &self.query_lane + query * self.schedule.query_lanes)
    }

    /// Its runs of columns, counted in the block.
    fn column_runs(&self) -> impl Iterator<Item = Expr> {
        (0..self.schedule.column_runs).map(|number| &self.key_lane + number * self.schedule.key_lanes)
    }

    /// Copies its share of `rows` by `runs` runs of a matrix, from `corner` on, to the runs of the slabs that `slot` gives.
    fn stage(
        &self,
        kernel: &mut Kernel<'_>,
        (matrix, corner): (Matrix, [&Expr; 2]),
        [rows, runs]: [i64; 2],
        slot: impl Fn(&Expr, &Expr) -> Expr,
    ) {
        let size = self.schedule.size();
        for round in 0..(rows * runs - 1) / size + 1 {
            kernel.when_in_range(&(&self.local + round * size), &(rows * runs).into(), |kernel, item| {
                let (row, number) = (item.floor_div(runs), item.modulo(runs));
                let elements: Vec<_> = run(&number).map(|column| [corner[0] + &row, corner[1] + column]).collect();
                let values = self.schedule.problem.load(kernel, &self.at, matrix, &elements);
                kernel.write(self.slabs, &run(&slot(&row, &number)).collect::<Vec<_>>(), &values);
            });
        }
    }

    /// The products of its queries with its keys of the block that starts at `first_key`, query by query.
    fn products(&self, kernel: &mut Kernel<'_>, first_key: &Expr) -> Vec<Value> {
        let Blocks { problem, key_lanes, .. } = self.schedule;
        let (queries, keys) = (self.schedule.queries(), self.schedule.keys());
        let query_slot = |query: &Expr, number: &Expr| number * queries + query;
        let key_slot = |key: &Expr, number: &Expr| {
            number * keys + key.modulo(RUN) * *key_lanes + key.floor_div(RUN) + SLAB / RUN * queries
        };
        let zeros = vec![kernel.number(0.0); (RUN * RUN) as usize];
        kernel.repeat(&problem.depth.ceil_div(SLAB), &zeros, |kernel, slab, sums| {
            let (first_step, mut sums) = (slab * SLAB, sums.to_vec());
            self.stage(
                kernel,
                (Matrix::Queries, [&self.at.first_query, &first_step]),
                [queries, SLAB / RUN],
                query_slot,
            );
            self.stage(kernel, (Matrix::Keys, [first_key, &first_step]), [keys, SLAB / RUN], key_slot);
            kernel.barrier();
            for number in (0..SLAB / RUN).map(Expr::from) {
                let mut read = |slot: Expr| kernel.read(self.slabs, &run(&slot).collect::<Vec<_>>());
                let queries: Vec<_> = self.queries().map(|query| read(query_slot(&query, &number))).collect();
                let keys: Vec<_> = run(&self.key_lane).map(|key| read(key_slot(&key, &number))).collect();
                let pairs = queries.iter().flat_map(|query| keys.iter().map(move |key| query.iter().zip(key)));
                for (sum, steps) in sums.iter_mut().zip(pairs) {
                    *sum = steps.fold(*sum, |sum, (&a, &b)| kernel.multiply_add(a, b, Some(sum)));
                }
            }
            kernel.barrier();
            sums
        })
    }

    /// Given one number for each of its queries, the numbers that all who share each query gave.
    fn share(&self, kernel: &mut Kernel<'_>, numbers: &[Value]) -> Vec<Vec<Value>> {
        kernel.write(self.exchange, &run(&self.local).collect::<Vec<_>>(), numbers);
        kernel.barrier();
        let lanes = self.schedule.key_lanes;
        let slots: Vec<Expr> = (0..lanes).flat_map(|lane| run(&(&self.query_lane * lanes + lane))).collect();
        let all = kernel.read(self.exchange, &slots);
        (0..numbers.len()).map(|query| all.iter().copied().skip(query).step_by(numbers.len()).collect()).collect()
    }

    /// Leaves the block's weights in workgroup memory, to be read after the next barrier.
    fn weigh(&self, kernel: &mut Kernel<'_>, first_key: &Expr, softmaxes: &mut [Running]) {
        let products = self.products(kernel, first_key);
        let pair = |query: Expr| run(&self.key_lane).map(move |key| [&self.at.first_query + &query, first_key + key]);
        let pairs: Vec<_> = self.queries().flat_map(pair).collect();
        let scores = self.schedule.problem.scores(kernel, &self.at, &pairs, &products);
        let by_query = || scores.chunks(RUN as usize);
        let own_largest: Vec<Value> = by_query().map(|scores| largest(kernel, scores[0], &scores[1..])).collect();
        let all_largest = self.share(kernel, &own_largest);
        for (((running, query), scores), largest) in
            softmaxes.iter_mut().zip(self.queries()).zip(by_query()).zip(all_largest)
        {
            running.admit(kernel, &largest);
            let weights: Vec<Value> = scores.iter().map(|&score| running.weigh(kernel, score)).collect();
            let slots: Vec<Expr> = run(&(query * self.schedule.key_lanes + &self.key_lane)).collect();
            kernel.write(self.weights, &slots, &weights);
        }
    }

    /// Adds the weighted values of the block's keys to the sums.
    fn gather(&self, kernel: &mut Kernel<'_>, first_key: &Expr, softmaxes: &mut [Running]) {
        let (keys, runs) = (self.schedule.keys(), self.schedule.columns() / RUN);
        let slab = power_of_two_below(self.schedule.memory()[0] / self.schedule.columns()).min(keys);
        let slot = |key: &Expr, number: &Expr| key * runs + number;
        let sums: Vec<Value> = softmaxes.iter().flat_map(|running| running.sums.clone()).collect();
        let is_apart = self.schedule.column_runs <= MOST_RUNS_APART;
        let sums = kernel.accumulate(&(keys / slab).into(), &sums, is_apart, |kernel, part, sums| {
            let first = part * slab;
            self.stage(kernel, (Matrix::Values, [&(first_key + &first), &self.at.first_column]), [slab, runs], slot);
            kernel.barrier();
            let mut sums = sums.to_vec();
            for group in (0..slab / RUN).map(Expr::from) {
                let weights_of = |query: Expr| run(&group).map(|key| &query * keys + &first + key).collect::<Vec<_>>();
                let weights: Vec<_> =
                    self.queries().map(|query| kernel.read(self.weights, &weights_of(query))).collect();
                for (within, key) in run(&group).enumerate() {
                    let slots: Vec<Expr> = self.column_runs().flat_map(|number| run(&slot(&key, &number))).collect();
                    let values = kernel.read(self.slabs, &slots);
                    let pairs = weights.iter().flat_map(|weights| values.iter().map(|&value| (weights[within], value)));
                    for (sum, (weight, value)) in sums.iter_mut().zip(pairs) {
                        *sum = kernel.multiply_add(weight, value, Some(*sum));
                    }
                }
            }
            kernel.barrier();
            sums
        });
        let by_query = sums.chunks(sums.len() / softmaxes.len());
        softmaxes.iter_mut().zip(by_query).for_each(|(running, sums)| running.sums = sums.to_vec());
    }
}

impl Schedule for Blocks {
    fn name(&self) -> String {
        self.problem.name()
    }

    fn build(&self, kernel: &mut Kernel<'_>, region: &Region, outputs: &[Value]) -> Launch {
        let problem = &self.problem;
        let (workgroups, at) = problem.position(kernel, self.queries(), self.columns());
        let local = kernel.local_id(self.size());
        let (query_lane, key_lane) = (local.floor_div(self.key_lanes), local.modulo(self.key_lanes));
        let [slabs, weights, exchange] = self.memory().map(|length| kernel.shared(length, ScalarType::F32));
        let me = Invocation { schedule: self, at, local, query_lane, key_lane, slabs, weights, exchange };
        let columns: Vec<Expr> =
            me.column_runs().flat_map(|number| run(&number)).map(|column| &me.at.first_column + column).collect();

        let start = Running::new(kernel, columns.len()).carried();
        let resume = |carried: &[Value]| carried.chunks(start.len()).map(Running::resume).collect::<Vec<_>>();
        let blocks = problem.keys.ceil_div(self.keys());
        let gathered = kernel.repeat(&blocks, &start.repeat(RUN as usize), |kernel, block, carried| {
            let (first_key, mut softmaxes) = (block * self.keys(), resume(carried));
            me.weigh(kernel, &first_key, &mut softmaxes);
            me.gather(kernel, &first_key, &mut softmaxes);
            softmaxes.iter().flat_map(Running::carried).collect()
        });

        // Each total is so far that of the invocation's own keys.
        let softmaxes = resume(&gathered);
        let totals = me.share(kernel, &softmaxes.iter().map(|running| running.total).collect::<Vec<_>>());
        for ((mut running, query), totals) in softmaxes.into_iter().zip(me.queries()).zip(totals) {
            running.total = totals[1..].iter().fold(totals[0], |total, &part| kernel.add(total, part));
            problem.store(kernel, (region, outputs), &me.at, (&(&me.at.first_query + query), &columns), &running);
        }
        Launch { workload: workgroups, tile: 1, workgroup_size: self.size() }
    }
}
