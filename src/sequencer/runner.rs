//! Runs programs: takes each segment from the interpreter to the device, and brings back what it reads.

use std::sync::Arc;

use bytes::Bytes;

use super::host::{Argument, Interpreter, Output, Stop};
use super::plan::{DispatchTime, Plan};
use super::pool::Pool;
use super::status::Status;
use super::{Program, Recent};
use crate::hal::{Buffer, Device, Readback};
use crate::options::Import;
use crate::{Result, Tensor};

/// How many sets of input sizes keep their plans.
const PLANS: usize = 32;

/// What one session holds on the device.
pub struct Runner {
    device: Arc<Device>,
    imports: Arc<[Import]>,
    pool: Pool,
    status: Status,
    plans: Recent<Vec<Argument>, Arc<Plan>, PLANS>,
    /// The staging buffer of the last readback.
    staging: Option<Buffer>,
}

/// A run in progress.
pub struct Execution {
    /// What makes the next segment, if there is one.
    interpreter: Option<Interpreter>,
    pub plan: Arc<Plan>,
    /// How many of the plan's steps have been submitted.
    submitted: usize,
    readback: Option<Readback>,
    /// The dispatches of the segments that are done.
    pub dispatches: usize,
    /// The time of each, if that is wanted.
    pub times: Option<Vec<DispatchTime>>,
}

impl Execution {
    fn new(interpreter: Option<Interpreter>, plan: Arc<Plan>) -> Self {
        Self { interpreter, plan, submitted: 0, readback: None, dispatches: 0, times: None }
    }
}

impl Runner {
    pub fn new(device: Arc<Device>, imports: Arc<[Import]>) -> Result<Self> {
        let (pool, status) = (Pool::new(device.clone()), Status::new(&device)?);
        Ok(Self { device, imports, pool, status, plans: Recent::default(), staging: None })
    }

    /// The device memory that it holds.
    pub fn bytes(&self) -> u64 {
        let buffers = self.staging.iter().chain([&self.status.buffer]).map(Buffer::bytes);
        buffers.chain(self.plans.values().map(|plan| plan.bytes())).sum::<u64>() + self.pool.bytes()
    }

    /// A run that repeats an earlier one with the same arguments, if its plan is still there.
    pub fn repeat(&mut self, arguments: &[Argument]) -> Option<Execution> {
        self.plans.get(arguments).map(|plan| Execution::new(None, plan))
    }

    /// Plans a new run up to where it first needs the device. It submits nothing.
    pub fn start(&mut self, program: Arc<Program>, arguments: &[Argument]) -> Result<Execution, Stop> {
        let mut interpreter =
            Interpreter::new(program, arguments, self.imports.clone(), self.device.target.binding_bytes)?;
        self.pool.reset();
        let plan = self.plan(&mut interpreter)?;
        if plan.outputs.is_some() && interpreter.is_repeatable() {
            self.plans.insert(arguments.to_vec(), plan.clone());
        }
        Ok(Execution::new(Some(interpreter), plan))
    }

    fn plan(&mut self, interpreter: &mut Interpreter) -> Result<Arc<Plan>, Stop> {
        let segment = interpreter.next_segment()?;
        let slots = interpreter.slots().back(&mut self.pool);
        if std::mem::take(&mut self.pool.has_replaced) {
            self.plans = Recent::default();
        }
        Ok(Arc::new(Plan::new(&self.device, interpreter.program().clone(), segment, &slots?, &mut self.status)?))
    }

    /// Submits up to `steps` more commands, without waiting. Gives the results once they have arrived.
    pub fn advance(&mut self, execution: &mut Execution, steps: usize) -> Result<Option<Vec<Tensor>>, Stop> {
        if let Some(mut readback) = execution.readback.take() {
            if !readback.is_ready()? {
                execution.readback = Some(readback);
                return Ok(None);
            }
            let data = self.collect(readback)?;
            execution.dispatches += execution.plan.commands.dispatches();
            match (&execution.plan.outputs, &mut execution.interpreter) {
                (None, Some(interpreter)) => {
                    interpreter.resume(data);
                    (execution.plan, execution.submitted) = (self.plan(interpreter)?, 0);
                }
                (outputs, _) => return Ok(Some(tensors(outputs.as_deref().unwrap_or_default(), data)?)),
            }
        }
        let plan = &execution.plan;
        if let Some(times) = &mut execution.times {
            times.extend(plan.time(&self.device)?);
            execution.submitted = plan.commands.len();
        }
        let range = execution.submitted..execution.submitted.saturating_add(steps).min(plan.commands.len());
        execution.submitted = range.end;
        let record = |encoder: &mut wgpu::CommandEncoder| plan.commands.encode(encoder, range);
        if execution.submitted < plan.commands.len() {
            self.device.submit(record)?;
        } else {
            let spans: Vec<_> = plan.reads.iter().cloned().chain([self.status.span()]).collect();
            execution.readback = Some(Readback::submit(&self.device, &spans, self.staging.take(), record)?);
        }
        Ok(None)
    }

    /// The bytes of a readback whose last span is the status word, unless that says that a kernel failed.
    fn collect(&mut self, readback: Readback) -> Result<Vec<Bytes>> {
        let (mut data, staging) = readback.finish()?;
        self.staging = Some(staging);
        self.check(&data.pop().unwrap_or_default())?;
        Ok(data)
    }

    fn check(&self, word: &[u8]) -> Result<()> {
        self.status.check(word).or_else(|error| self.device.write(&self.status.buffer, 0, &[0; 4]).and(Err(error)))
    }
}

fn tensors(outputs: &[Output], data: Vec<Bytes>) -> Result<Vec<Tensor>> {
    let mut read = data.into_iter();
    let tensor = |output: &Output| {
        let data = output.data.clone().or_else(|| read.next()).unwrap_or_default();
        Tensor::from_bytes(output.dtype, output.shape.clone(), data)
    };
    outputs.iter().map(tensor).collect()
}
