//! Runs programs: takes each segment from the interpreter to the device, and brings back what it reads.

use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::FxHashSet;

use super::host::{Argument, Interpreter, Output, Stop};
use super::pool::Pool;
use super::ports::Residence;
use super::status::Status;
use super::{Execution, Plan, Ports, Program, Recent, Sink};
use crate::hal::{BindGroups, Buffer, CommandList, Device, Readback, Uploads};
use crate::options::Import;
use crate::{Error, Options, Result, Tensor};

/// How many sets of input sizes and device tensors keep their plans.
const PLANS: usize = 32;

/// What one session holds on the device.
pub struct Runner {
    device: Arc<Device>,
    imports: Arc<[Import]>,
    /// The most workgroups in one dispatch.
    slice: u32,
    garbage: bool,
    pool: Pool,
    status: Status,
    plans: Recent<(Vec<Argument>, Residence), Arc<Plan>, PLANS>,
    groups: BindGroups,
    /// The staging buffer of the last readback.
    staging: Option<Buffer>,
    uploads: Uploads,
    /// Whether a run has submitted work whose status has not been read.
    is_midway: bool,
}

impl Runner {
    pub fn new(device: Arc<Device>, imports: Arc<[Import]>, options: &Options) -> Result<Self> {
        Ok(Self {
            imports,
            slice: options.slice.unwrap_or(u32::MAX),
            garbage: options.garbage,
            pool: Pool::new(device.clone()),
            status: Status::new(&device)?,
            plans: Recent::default(),
            groups: BindGroups::default(),
            staging: None,
            uploads: Uploads::default(),
            is_midway: false,
            device,
        })
    }

    /// The device memory that it holds.
    pub fn bytes(&self) -> u64 {
        let buffers = self.staging.iter().chain([&self.status.buffer]).map(Buffer::bytes);
        let plans = self.plans.values().map(|plan| plan.bytes());
        #[expect(clippy::mutable_key_type, reason = "a buffer is hashed by its identity")]
        let parameters: FxHashSet<_> = self.plans.values().flat_map(|plan| plan.commands.parameters()).collect();
        let parameters = parameters.into_iter().map(wgpu::Buffer::size);
        buffers.chain(plans).chain(parameters).sum::<u64>() + self.pool.bytes() + self.uploads.bytes()
    }

    /// Comes before each run. It forgets one that was left midway, so that the next is not blamed for what failed in it.
    pub fn make_way(&mut self) -> Result<()> {
        self.groups.age();
        if std::mem::take(&mut self.is_midway) { self.clear_status() } else { Ok(()) }
    }

    /// The plan of an earlier run with the same arguments and device tensors, if it is still there.
    pub fn recall(&mut self, arguments: Vec<Argument>, ports: &Ports) -> Option<Arc<Plan>> {
        if self.plans.retain(|(_, residence)| residence.is_alive()) {
            // They would keep the memory of a tensor that is gone.
            self.groups = BindGroups::default();
        }
        self.plans.get(&(arguments, ports.residence()))
    }

    /// A run of a plan that was recalled for `ports`.
    pub fn repeat(&self, plan: Arc<Plan>, mut ports: Ports) -> Result<Execution> {
        ports.fit(&self.device, plan.outputs.as_deref().unwrap_or_default())?;
        Ok(Execution::new(None, plan, ports))
    }

    /// Plans a new run up to where it first needs the device. It submits nothing.
    pub fn start(&mut self, program: Arc<Program>, arguments: Vec<Argument>, ports: &Ports) -> Result<Execution, Stop> {
        let mut interpreter =
            Interpreter::new(program, &arguments, self.imports.clone(), self.device.target.binding_bytes)?;
        if self.garbage {
            interpreter.fill_with_garbage();
        }
        self.pool.reset();
        let mut ports = ports.clone();
        let plan = self.plan(&mut interpreter, &mut ports, true)?;
        if plan.outputs.is_some() && interpreter.is_repeatable() {
            self.plans.insert((arguments, ports.residence()), plan.clone());
        }
        Ok(Execution::new(Some(interpreter), plan, ports))
    }

    fn plan(&mut self, interpreter: &mut Interpreter, ports: &mut Ports, is_first: bool) -> Result<Arc<Plan>, Stop> {
        ports.check_cancelled()?;
        let mut segment = interpreter.next_segment()?;
        if let Some(outputs) = &segment.outputs {
            ports.fit(&self.device, outputs)?;
            if is_first {
                ports.bind(&mut segment, interpreter.slots());
            }
        }
        let slots = interpreter.slots().back(&mut self.pool);
        if slots.is_err() {
            // A run that was too large must not keep what it got.
            self.pool = Pool::new(self.device.clone());
        }
        if slots.is_err() || std::mem::take(&mut self.pool.has_replaced) {
            (self.plans, self.groups) = Default::default();
        }
        let (list, program) =
            (CommandList::new(&self.device, &mut self.groups, self.slice), interpreter.program().clone());
        Ok(Arc::new(Plan::new(list, program, segment, &slots?, ports, &mut self.status)?))
    }

    /// Ends a segment, given the bytes that it read, and plans the next. Says whether there is one.
    pub fn next(&mut self, execution: &mut Execution, data: &mut Vec<Bytes>) -> Result<bool, Stop> {
        execution.dispatches += execution.plan.commands.dispatches().count();
        let (None, Some(interpreter)) = (&execution.plan.outputs, &mut execution.interpreter) else { return Ok(false) };
        interpreter.resume(std::mem::take(data));
        (execution.plan, execution.encoded) = (self.plan(interpreter, &mut execution.ports, false)?, 0);
        Ok(true)
    }

    /// Submits up to `steps` more commands, without waiting. Gives the results for the host once they have arrived.
    pub fn advance(&mut self, execution: &mut Execution, steps: usize) -> Result<Option<Vec<Tensor>>, Stop> {
        if let Some(mut readback) = execution.readback.take() {
            if !readback.is_ready()? {
                execution.readback = Some(readback);
                return Ok(None);
            }
            let mut data = self.collect(readback)?;
            if !self.next(execution, &mut data)? {
                return Ok(Some(tensors(execution, data)?));
            }
        }
        execution.ports.check_cancelled()?;
        let (device, uploads) = (&self.device, &mut self.uploads);
        self.is_midway = true;
        execution.upload(device)?;
        if execution.times.is_some() {
            device.submit(|encoder| execution.encode(device, uploads, encoder, 0))??;
            let times = execution.plan.time(device)?;
            execution.times.get_or_insert_default().extend(times);
            execution.encoded = execution.plan.commands.len();
        }
        if steps < execution.remaining() {
            device.submit(|encoder| execution.encode(device, uploads, encoder, steps))??;
        } else {
            let (spans, mut encoded) = ([execution.reads(), vec![self.status.span()]].concat(), Ok(()));
            let record = |encoder: &mut _| encoded = execution.encode(device, uploads, encoder, steps);
            execution.readback = Some(Readback::submit(device, &spans, self.staging.take(), record)?);
            encoded?;
        }
        Ok(None)
    }

    /// Encodes up to `steps` more commands, and says whether the run is then whole. It neither submits nor waits.
    pub fn record(
        &mut self,
        execution: &mut Execution,
        encoder: &mut wgpu::CommandEncoder,
        mut steps: usize,
    ) -> Result<bool> {
        loop {
            if execution.plan.needs_host() {
                return Err(Error::Input(
                    "the host must read from the device in the middle of this run, so it cannot be recorded: use \
                     `start` and `step`"
                        .into(),
                ));
            }
            let remaining = execution.remaining();
            execution.encode(&self.device, &mut self.uploads, encoder, steps)?;
            let Some(spare) = steps.checked_sub(remaining) else { return Ok(false) };
            if !self.next(execution, &mut Vec::new())? {
                return Ok(true);
            }
            steps = spare;
        }
    }

    /// Reports an assertion that failed in the work submitted so far.
    pub async fn check_status(&self) -> Result<()> {
        let readback = Readback::submit(&self.device, &[self.status.span()], None, |_| ())?;
        self.check(&readback.arrival(&self.device).await?[0])
    }

    /// The bytes of a readback whose last span is the status word, unless that says that a kernel failed.
    fn collect(&mut self, readback: Readback) -> Result<Vec<Bytes>> {
        let (mut data, staging) = readback.finish()?;
        (self.staging, self.is_midway) = (Some(staging), false);
        self.check(&data.pop().unwrap_or_default())?;
        Ok(data)
    }

    fn check(&self, word: &[u8]) -> Result<()> {
        self.status.check(word).or_else(|error| self.clear_status().and(Err(error)))
    }

    fn clear_status(&self) -> Result<()> {
        self.device.write(&self.status.buffer, 0, &[0; 4])
    }
}

/// The results that go to the host.
fn tensors(execution: &Execution, data: Vec<Bytes>) -> Result<Vec<Tensor>> {
    let mut read = data.into_iter();
    let tensor = |(output, _): (&Output, _)| {
        let data = output.data.clone().or_else(|| read.next()).unwrap_or_default();
        Tensor::from_bytes(output.dtype, output.shape.clone(), data)
    };
    let outputs = execution.plan.outputs.iter().flatten().zip(&execution.ports.sinks);
    outputs.filter(|(_, sink)| matches!(sink, Sink::Host)).map(tensor).collect()
}
