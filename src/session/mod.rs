//! A model that is ready to run on a device.

mod deployment;
mod interface;
mod outputs;

use std::fmt;
use std::sync::Arc;

pub(crate) use deployment::Deployment;
pub(crate) use interface::{Interface, Pinning};
pub use outputs::Outputs;

use self::interface::Given;
use crate::onnx::ImportError;
use crate::sequencer::{Execution, Program, Runner, Stop};
use crate::{DispatchTime, Error, Options, Result, Tensor, TensorInfo};

/// A model on a device, with the memory for one run at a time. It runs inputs of any sizes that the model allows.
pub struct Session {
    deployment: Arc<Deployment>,
    interface: Interface,
    runner: Runner,
    /// The program for any sizes, if there is one. Holding it keeps the weights on the device.
    _general: Option<Arc<Program>>,
    /// What [`start`](Self::start) began.
    current: Option<Run>,
    dispatches: usize,
}

struct Run {
    inputs: Vec<Tensor>,
    pinning: Pinning,
    execution: Execution,
}

/// What a session has done and holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The dispatches of the last run.
    pub dispatches: usize,
    /// The pipelines that have been built for the model's kernels.
    pub pipelines: usize,
    /// The device memory of the model's weights and of this session's buffers.
    pub device_bytes: u64,
}

impl Session {
    pub(crate) fn new(deployment: Arc<Deployment>, options: &Options) -> Result<Self> {
        let (interface, imports) = (Interface::new(&deployment.model, options)?, options.imports());
        let general = match deployment.program(&interface.general()) {
            Ok(program) => program.check_imports(&imports).map(|()| Some(program))?,
            Err(ImportError::Failed(error)) => return Err(error),
            // The first run brings what is missing.
            Err(ImportError::NeedsShapes | ImportError::NeedsValues(_)) => None,
        };
        let runner = Runner::new(deployment.device.clone(), imports.into())?;
        Ok(Self { deployment, interface, runner, _general: general, current: None, dispatches: 0 })
    }

    /// What a run must provide, with the sizes that the options fix.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.interface.inputs
    }

    /// Runs the model, and waits for its outputs. The first run of new sizes may build pipelines.
    pub fn run<'a>(&mut self, inputs: impl IntoIterator<Item = (&'a str, &'a Tensor)>) -> Result<Outputs> {
        let mut run = self.begin(inputs)?;
        self.finish(&mut run)
    }

    /// The same as a future, for any executor. Dropping it abandons the run.
    pub async fn run_async<'a>(&mut self, inputs: impl IntoIterator<Item = (&'a str, &'a Tensor)>) -> Result<Outputs> {
        let mut run = self.begin(inputs)?;
        loop {
            if let Some(outputs) = self.advance(&mut run, usize::MAX)? {
                return Ok(outputs);
            }
            self.deployment.device.finished().await?;
        }
    }

    /// Runs the model, and times each dispatch.
    pub fn profile<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
    ) -> Result<Vec<DispatchTime>> {
        let mut run = self.begin(inputs)?;
        run.execution.times = Some(Vec::new());
        self.finish(&mut run)?;
        Ok(run.execution.times.unwrap_or_default())
    }

    /// Begins a run that [`step`](Self::step) carries on. Any other use of the session abandons it.
    pub fn start<'a>(&mut self, inputs: impl IntoIterator<Item = (&'a str, &'a Tensor)>) -> Result<()> {
        self.current = Some(self.begin(inputs)?);
        Ok(())
    }

    /// Submits at most `commands` more dispatches and copies, and never waits. Gives the outputs once they have arrived.
    pub fn step(&mut self, commands: usize) -> Result<Option<Outputs>> {
        let mut run =
            self.current.take().ok_or_else(|| Error::Input("no run is under way: call `start` first".into()))?;
        self.deployment.device.poll()?;
        let outputs = self.advance(&mut run, commands)?;
        self.current = outputs.is_none().then_some(run);
        Ok(outputs)
    }

    /// Counts of dispatches, pipelines and memory.
    pub fn statistics(&self) -> Statistics {
        let residents = &self.deployment.residents;
        let device_bytes = residents.constant_bytes() + self.runner.bytes();
        Statistics { dispatches: self.dispatches, pipelines: residents.pipelines(), device_bytes }
    }

    fn begin<'a>(&mut self, inputs: impl IntoIterator<Item = (&'a str, &'a Tensor)>) -> Result<Run> {
        let inputs = self.interface.arrange(inputs)?;
        self.begin_from(&inputs, Pinning::Fixed)
    }

    fn begin_from(&mut self, inputs: &[&Tensor], pinning: Pinning) -> Result<Run> {
        let (execution, pinning) = self.plan(inputs, pinning, true)?;
        for (buffer, input) in execution.plan.inputs.iter().zip(inputs) {
            buffer.iter().try_for_each(|buffer| self.deployment.device.upload(buffer, input.bytes()))?;
        }
        Ok(Run { inputs: inputs.iter().copied().cloned().collect(), pinning, execution })
    }

    /// Plans a run with the least specialized program, from `pinning` on, that fits the inputs.
    fn plan<T: Given + ?Sized>(
        &mut self,
        inputs: &[&T],
        mut pinning: Pinning,
        may_upload: bool,
    ) -> Result<(Execution, Pinning)> {
        self.current = None;
        loop {
            let arguments = self.interface.arguments(inputs)?;
            if let Some(execution) = self.runner.repeat(&arguments) {
                return Ok((execution, pinning));
            }
            let specialization = self.interface.specialize(&arguments, pinning);
            if !may_upload && !self.deployment.knows(&specialization) {
                return Err(Error::Input(
                    "these sizes need a program of their own: call `prepare` with them first".into(),
                ));
            }
            pinning = match (self.deployment.program(&specialization), pinning.next()) {
                (Ok(program), next) => match (self.runner.start(program, &arguments), next) {
                    (Ok(execution), _) => return Ok((execution, pinning)),
                    (Err(Stop::Unfit(_)), Some(next)) if self.deployment.model.can_specialize() => next,
                    (Err(stop), _) => return Err(stop.into()),
                },
                (Err(ImportError::NeedsShapes), Some(next)) => next,
                (Err(refusal), _) => self.interface.learn(refusal).map(|()| pinning)?,
            };
        }
    }

    fn advance(&mut self, run: &mut Run, commands: usize) -> Result<Option<Outputs>> {
        match (self.runner.advance(&mut run.execution, commands), run.pinning.next()) {
            (Ok(None), _) => Ok(None),
            (Ok(Some(tensors)), _) => {
                self.dispatches = run.execution.dispatches;
                let names = self.deployment.model.outputs().iter().map(|output| output.name.clone());
                Ok(Some(Outputs(names.zip(tensors).collect())))
            }
            // A model has no effect but its outputs, so it can start over.
            (Err(Stop::Unfit(_)), Some(next)) if self.deployment.model.can_specialize() => {
                let times = run.execution.times.as_ref().map(|_| Vec::new());
                *run = self.begin_from(&run.inputs.iter().collect::<Vec<_>>(), next)?;
                run.execution.times = times;
                Ok(None)
            }
            (Err(stop), _) => Err(stop.into()),
        }
    }

    fn finish(&mut self, run: &mut Run) -> Result<Outputs> {
        loop {
            if let Some(outputs) = self.advance(run, usize::MAX)? {
                return Ok(outputs);
            }
            self.deployment.device.wait()?;
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("inputs", &self.inputs()).field("statistics", &self.statistics()).finish()
    }
}
