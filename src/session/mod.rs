//! A model that is ready to run on a device.

mod bindings;
mod deployment;
mod interface;
mod matrix_trial;
mod next_token;
mod outputs;
mod recording;
mod state;

use std::fmt;
use std::sync::Arc;

pub use bindings::Bindings;
pub(crate) use deployment::Deployment;
pub(crate) use interface::{Interface, Pinning};
pub use outputs::Outputs;
pub use recording::Prepared;

use self::state::States;
use crate::onnx::ImportError;
use crate::sequencer::{Execution, Ports, Program, Runner, Sink, Stop};
use crate::{DispatchTime, Error, Options, Result, TensorInfo};

/// A run that blocks submits a long plan in batches, so that the device works while the host encodes. They double from
/// this many commands.
const FIRST_BATCH: usize = 64;

/// A model on a device, with the memory for one run at a time. It runs inputs of any sizes that the model allows.
pub struct Session {
    deployment: Arc<Deployment>,
    interface: Interface,
    output_names: Arc<[String]>,
    states: States,
    runner: Runner,
    /// The program for any sizes, if there is one. Holding it keeps the weights on the device.
    general: Option<Arc<Program>>,
    /// What [`start`](Self::start) began.
    current: Option<Run>,
    dispatches: usize,
}

struct Run {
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
        let states = States::new(&interface, &deployment.model, options)?;
        let general = match deployment.program(&interface.general(), &states.caches) {
            Ok(program) => program.check_imports(&imports).map(|()| Some(program))?,
            Err(ImportError::Failed(error)) => return Err(error),
            // The first run brings what is missing.
            Err(ImportError::NeedsShapes | ImportError::NeedsValues(_)) => None,
        };
        let runner = Runner::new(deployment.device.clone(), imports.into(), options)?;
        let output_names = deployment.model.outputs().iter().map(|output| output.name.clone()).collect();
        Ok(Self { deployment, interface, output_names, states, runner, general, current: None, dispatches: 0 })
    }

    /// The same session with all the pipelines of its general program built.
    pub(crate) fn compiled(self) -> Result<Self> {
        self.general.iter().try_for_each(|program| program.compile(&self.deployment.device))?;
        Ok(self)
    }

    /// The model's inputs, with the sizes that the options fix.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.interface.inputs
    }

    /// Runs the model, and waits for its outputs. The first run of new sizes may build pipelines.
    ///
    /// It takes pairs of a name and a [`Tensor`](crate::Tensor), or [`Bindings`], which can keep tensors on the device.
    pub fn run(&mut self, bindings: impl Into<Bindings>) -> Result<Outputs> {
        let mut run = self.begin(&bindings.into(), true)?;
        self.finish(&mut run)
    }

    /// The same as a future, for any executor. Dropping it abandons the run.
    pub async fn run_async(&mut self, bindings: impl Into<Bindings>) -> Result<Outputs> {
        let mut run = self.begin(&bindings.into(), true)?;
        loop {
            if let Some(outputs) = self.advance(&mut run, usize::MAX)? {
                return Ok(outputs);
            }
            self.plan_next_token(&run.execution);
            self.deployment.device.finished().await?;
        }
    }

    /// Runs the model, and times each dispatch.
    pub fn profile(&mut self, bindings: impl Into<Bindings>) -> Result<Vec<DispatchTime>> {
        let mut run = self.begin(&bindings.into(), true)?;
        run.execution.times = Some(Vec::new());
        self.finish(&mut run)?;
        Ok(run.execution.times.unwrap_or_default())
    }

    /// Begins a run that [`step`](Self::step) or [`record_step`](Self::record_step) carries on. Another run abandons it.
    pub fn start(&mut self, bindings: impl Into<Bindings>) -> Result<()> {
        self.current = Some(self.begin(&bindings.into(), true)?);
        Ok(())
    }

    /// Submits at most `commands` more dispatches and copies, and never waits. Gives the outputs once they have arrived.
    pub fn step(&mut self, commands: usize) -> Result<Option<Outputs>> {
        let mut run = self.resume()?;
        self.deployment.device.poll()?;
        let outputs = self.advance(&mut run, commands)?;
        self.current = outputs.is_none().then_some(run);
        Ok(outputs)
    }

    /// Counts of dispatches, pipelines and memory.
    pub fn statistics(&self) -> Statistics {
        let residents = &self.deployment.residents;
        let device_bytes = residents.constant_bytes() + self.runner.bytes() + self.states.bytes();
        Statistics { dispatches: self.dispatches, pipelines: residents.pipelines(), device_bytes }
    }

    fn resume(&mut self) -> Result<Run> {
        self.current.take().ok_or_else(|| Error::Input("no run is under way: call `start` first".into()))
    }

    /// Checks `bindings`, and plans a run. Only compiling a new program uploads weights, which may submit.
    fn begin(&mut self, bindings: &Bindings, may_upload: bool) -> Result<Run> {
        self.current = None;
        self.runner.make_way()?;
        self.plan(self.ports(bindings)?, Pinning::Fixed, may_upload)
    }

    /// Plans a run with the least specialized program, from `pinning` on, that fits the inputs.
    fn plan(&mut self, ports: Ports, mut pinning: Pinning, may_upload: bool) -> Result<Run> {
        loop {
            if let Some(plan) = self.runner.recall(self.interface.arguments(&ports.inputs)?, &ports) {
                return Ok(Run { execution: self.runner.repeat(plan, ports)?, pinning });
            }
            let arguments = self.interface.arguments(&ports.inputs)?;
            let specialization = self.interface.specialize(&self.states.as_declared(arguments.clone()), pinning);
            if !may_upload && !self.deployment.knows(&specialization, &self.states.caches) {
                return Err(Error::Input(
                    "these inputs need a program of their own: call `prepare` with them first".into(),
                ));
            }
            pinning = match (self.deployment.program(&specialization, &self.states.caches), pinning.next()) {
                (Ok(program), next) => match (self.runner.start(program, arguments, &ports), next) {
                    (Ok(execution), _) => return Ok(Run { execution, pinning }),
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
                self.commit(&run.execution);
                let sinks = self.output_names.iter().zip(&run.execution.ports.sinks);
                let names = sinks.filter(|(_, sink)| matches!(sink, Sink::Host)).map(|(name, _)| name.clone());
                Ok(Some(Outputs(names.zip(tensors).collect())))
            }
            // A model has no effect but its outputs, which come last, so it can start over.
            (Err(Stop::Unfit(_)), Some(next)) if self.deployment.model.can_specialize() => {
                let times = run.execution.times.as_ref().map(|_| Vec::new());
                *run = self.plan(run.execution.ports.clone(), next, true)?;
                run.execution.times = times;
                Ok(None)
            }
            (Err(stop), _) => Err(stop.into()),
        }
    }

    /// Takes note of a run that is whole.
    fn commit(&mut self, execution: &Execution) {
        self.dispatches = execution.dispatches;
        self.states.commit(&execution.ports.sinks);
    }

    fn finish(&mut self, run: &mut Run) -> Result<Outputs> {
        let mut batch = FIRST_BATCH;
        loop {
            let commands = if run.execution.remaining() < 2 * batch { usize::MAX } else { batch };
            if let Some(outputs) = self.advance(run, commands)? {
                return Ok(outputs);
            }
            match run.execution.is_waiting() {
                true => {
                    self.plan_next_token(&run.execution);
                    self.deployment.device.wait()?;
                }
                false => batch = (2 * batch).min(run.execution.plan.commands.len()).max(FIRST_BATCH),
            }
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("inputs", &self.inputs()).field("statistics", &self.statistics()).finish()
    }
}
