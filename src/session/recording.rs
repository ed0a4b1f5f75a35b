//! Runs that go into an app's encoder.

use std::fmt;
use std::sync::Arc;

use super::{Bindings, Session};
use crate::Result;
use crate::sequencer::Plan;

/// What a run with some bindings will do, as far as that is known before it starts.
pub struct Prepared {
    /// Its segments, up to the first that the host must wait for.
    plans: Vec<Arc<Plan>>,
    output_names: Arc<[String]>,
}

impl Prepared {
    /// Whether a size or a branch depends on data, so that the run cannot be recorded. [`Session::step`] runs it.
    pub fn needs_host(&self) -> bool {
        self.plans.iter().any(|plan| plan.needs_host())
    }

    /// The shape of an output, unless there is none of this name or the run needs the host.
    pub fn output_shape(&self, name: &str) -> Option<&[usize]> {
        let position = self.output_names.iter().position(|other| other == name)?;
        Some(&self.plans.last()?.outputs.as_ref()?[position].shape)
    }

    /// The number of dispatches and copies, which is what steps count.
    pub fn commands(&self) -> usize {
        self.plans.iter().map(|plan| plan.commands.len()).sum()
    }

    /// The pipeline, bind group 0 and grid of each dispatch, in order, for tools that measure them.
    pub fn dispatches(&self) -> impl Iterator<Item = (&wgpu::ComputePipeline, &wgpu::BindGroup, [u32; 3])> {
        self.plans.iter().flat_map(|plan| plan.commands.dispatches())
    }
}

impl Session {
    /// Does all that a run with `bindings` needs but the run: it compiles, builds pipelines and allocates. It may submit.
    ///
    /// Most models can be recorded without it. Those that need a program for these very sizes or values say so.
    pub fn prepare(&mut self, bindings: &Bindings) -> Result<Prepared> {
        let mut execution = self.begin(bindings, true)?.execution;
        let mut plans = vec![execution.plan.clone()];
        while !execution.plan.needs_host() && self.runner.next(&mut execution, &mut Vec::new())? {
            plans.push(execution.plan.clone());
        }
        Ok(Prepared { plans, output_names: self.output_names.clone() })
    }

    /// Adds a run to `encoder`. It never submits, polls or waits for the device.
    ///
    /// Any number of runs can be recorded or in flight, each with its own bindings. A state goes from each run to the
    /// one that is recorded next, so the encoders of a session that has states must all be submitted, in order.
    pub fn record(&mut self, encoder: &mut wgpu::CommandEncoder, bindings: &Bindings) -> Result<()> {
        self.current = Some(self.begin(bindings, false)?);
        self.record_step(encoder, usize::MAX).map(drop)
    }

    /// Adds at most `commands` more of the run that [`start`](Self::start) began, and says whether it is then whole.
    ///
    /// Until then its inputs must not change, and its outputs hold work in progress.
    pub fn record_step(&mut self, encoder: &mut wgpu::CommandEncoder, commands: usize) -> Result<bool> {
        let mut run = self.resume()?;
        let is_whole = self.runner.record(&mut run.execution, encoder, commands)?;
        match is_whole {
            true => self.commit(&run.execution),
            false => self.current = Some(run),
        }
        Ok(is_whole)
    }

    /// Waits for the submitted runs, and fails if a check in one did: an index out of range, say.
    pub fn check(&mut self) -> Result<()> {
        pollster::block_on(self.check_async())
    }

    /// The same as a future, for any executor.
    pub async fn check_async(&mut self) -> Result<()> {
        self.runner.check_status().await
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").field("commands", &self.commands()).field("needs_host", &self.needs_host()).finish()
    }
}
