//! Finds the first node at which the device and the reference part, once their outputs are known to differ.
//!
//! Comparing the two runs node by node would blame a right node for the rounding errors before it, and storing every
//! node's result would undo the fusion that may be at fault. So there are two searches:
//!
//! 1. The device stores every node's result, and the reference computes each node *from the device's inputs*.
//! 2. If all agree, that run and the reference are both right, and their distance is what rounding does to this model.
//!    Outputs that are much further off are wrong through fusion, and halving the program finds where.

use anyhow::Result;
use gridloom::ir::eval::Evaluator;
use gridloom::ir::{Elements, Location, Module};
use gridloom::{Options, Tensor};

use super::difference::Difference;
use super::probes::Probes;

/// How much further off than one right run another right run may be.
const SPREAD: f64 = 10.0;

/// Why the outputs differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The device gets the node wrong.
    Node,
    /// It gets the node right alone, and wrong when it is fused with those before it.
    Fusion,
    /// It gets every node right, and the model magnifies rounding errors.
    Rounding,
}

/// Where the outputs begin to differ, and why.
pub struct Finding {
    pub cause: Cause,
    pub node: Location,
    pub difference: Difference,
}

/// A program's inputs, and the two ways to run it.
pub struct Trial<'a> {
    pub inputs: &'a [Tensor],
    /// With a seed, so that both draw the same random numbers.
    pub options: &'a Options,
    /// How far off a float may be.
    pub tolerance: f64,
    pub device: &'a dyn Fn(Module) -> Result<Vec<Elements>>,
    pub progress: &'a Progress,
}

/// Is told what is being done, in how many steps, and gives what to call after each.
type Progress = dyn Fn(&str, usize) -> Box<dyn Fn()>;

impl Trial<'_> {
    /// The reference's outputs. `observe` gets each probe's position and value, and may change what later nodes read.
    pub fn reference(&self, probes: &Probes, mut observe: impl FnMut(usize, &mut Elements)) -> Result<Vec<Elements>> {
        let advance = (self.progress)("evaluating on the CPU", probes.list.len());
        let mut evaluator =
            Evaluator::new(probes.module).with_options(self.options).with_observer(|value, elements| {
                if let Some(position) = probes.position(value) {
                    observe(position, elements);
                    advance();
                }
            });
        Ok(evaluator.run(self.inputs)?.iter().map(Elements::from).collect())
    }

    /// Compares two tensors, of which rounding is known to move the second by `drift`. Else integers must be equal.
    pub fn compare(&self, actual: &Elements, expected: &Elements, drift: f64) -> Difference {
        let tolerance = if expected.element().is_float() { self.tolerance } else { 0.0 };
        Difference::new(actual, expected, tolerance + SPREAD * drift)
    }

    /// Every probe, as the device computes it when it stores them all.
    pub fn store_all(&self, probes: &Probes) -> Result<Vec<Elements>> {
        let all: Vec<_> = (0..probes.list.len()).collect();
        if all.is_empty() { Ok(Vec::new()) } else { (self.device)(probes.returning(&all)) }
    }

    /// Explains `outputs`, of which some are wrong, given what [`store_all`](Self::store_all) gave.
    pub fn explain(&self, probes: &Probes, stored: &[Elements], outputs: &[Difference]) -> Result<Option<Finding>> {
        let finding = |cause, position: Option<usize>, difference| {
            let node = position.map(|position| probes.list[position].node.clone()).unwrap_or_default();
            Finding { cause, node, difference }
        };
        if let Some((position, difference)) = self.first_wrong_node(probes, stored)? {
            return Ok(Some(finding(Cause::Node, Some(position), difference)));
        }
        let mut drifts = Vec::new();
        self.reference(probes, |position, expected| drifts.push(self.compare(&stored[position], expected, 0.0)))?;
        let beyond_rounding = |(output, Difference { actual, expected, .. }): (usize, &Difference)| {
            let position = probes.position_of_output(output);
            let difference = self.compare(actual, expected, position.map_or(0.0, |position| drifts[position].largest));
            (difference.wrong > 0).then_some((position, difference))
        };
        Ok(match outputs.iter().enumerate().find_map(beyond_rounding) {
            Some((None, difference)) => Some(finding(Cause::Node, None, difference)),
            Some((Some(position), difference)) => {
                let (position, difference) = self.first_wrong_fusion(probes, &drifts, (position, difference))?;
                let is_on_an_edge = probes.list[position].has_steps && difference.is_rare();
                Some(finding(if is_on_an_edge { Cause::Rounding } else { Cause::Fusion }, Some(position), difference))
            }
            None => {
                let largest = || (0..drifts.len()).max_by(|&a, &b| drifts[a].largest.total_cmp(&drifts[b].largest));
                let position = drifts.iter().position(|drift| drift.wrong > 0).or_else(largest);
                position.map(|position| finding(Cause::Rounding, Some(position), drifts[position].clone()))
            }
        })
    }

    /// The first probe that the reference computes otherwise from the same inputs.
    fn first_wrong_node(&self, probes: &Probes, stored: &[Elements]) -> Result<Option<(usize, Difference)>> {
        let mut first = None;
        let outcome = self.reference(probes, |position, expected| {
            if first.is_some() {
                return;
            }
            let difference = self.compare(&stored[position], expected, 0.0);
            let is_a_tie =
                || probes.list[position].is_quantized && difference.is_rare() && difference.is_within_one_step();
            match difference.wrong == 0 || is_a_tie() {
                true => *expected = stored[position].clone(),
                false => first = Some((position, difference)),
            }
        });
        if first.is_some() { Ok(first) } else { outcome.map(|_| None) }
    }

    /// Given a probe that is wrong in the whole program, finds the shortest start of it in which one is.
    fn first_wrong_fusion(
        &self,
        probes: &Probes,
        drifts: &[Difference],
        mut wrong: (usize, Difference),
    ) -> Result<(usize, Difference)> {
        let (mut right, mut end) = (0, probes.list.len() - 1);
        let advance = (self.progress)("halving the program", (end + 1).next_power_of_two().ilog2() as usize);
        while right < end {
            let middle = (right + end) / 2;
            let live = probes.live_after(middle);
            let compare = |(&position, actual): (&usize, Elements)| {
                (position, self.compare(&actual, &drifts[position].expected, drifts[position].largest))
            };
            let mut differences = live.iter().zip((self.device)(probes.returning(&live))?).map(compare);
            match differences.find(|(_, difference)| difference.wrong > 0) {
                Some(found) => (end, wrong) = (middle, found),
                None => right = middle + 1,
            }
            advance();
        }
        Ok(wrong)
    }
}
