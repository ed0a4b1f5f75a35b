//! The host's time to record, finish and submit one run, against a bare wgpu loop over the same dispatches.
//!
//! `cargo bench --bench host_time -- [MODEL.onnx INPUTS.npz]`, by default with the demo's upscaler.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use gridloom::{Bindings, Gpu, Model, Tensor, read_tensors, wgpu};

/// Each side is timed for this many runs, unless this much time passes first.
const RUNS: usize = 2000;
const LONGEST: Duration = Duration::from_secs(10);

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let (model, inputs) = match &arguments[..] {
        [] => {
            let image = Tensor::new([1, 3, 32, 32], vec![0.5f32; 3 * 32 * 32])?;
            (
                Model::from_bytes(&include_bytes!("../examples/upscale/upscaler.onnx")[..])?,
                vec![("image".into(), image)],
            )
        }
        [model, inputs] => (Model::load(model)?, read_tensors(inputs)?),
        _ => bail!("give a model and a file of its inputs, or neither"),
    };
    let gpu = Gpu::new()?;
    let mut session = model.session(&gpu)?;
    let mut bindings = Bindings::new();
    for (name, tensor) in &inputs {
        bindings = bindings.input(name, &gpu.upload(tensor)?);
    }
    let shapes = session.prepare(&bindings)?;
    for output in model.outputs() {
        let shape = shapes.output_shape(&output.name).context("the model needs the host, and cannot be recorded")?;
        bindings = bindings.output(&output.name, &gpu.zeros(output.dtype, shape)?);
    }
    let prepared = session.prepare(&bindings)?;
    let dispatches: Vec<_> = prepared.dispatches().collect();

    // The two take turns, so that both meet the same state of the machine.
    let (mut ours, mut bare, start) = (Vec::new(), Vec::new(), Instant::now());
    while ours.len() < RUNS && start.elapsed() < LONGEST {
        ours.push(time(&gpu, |encoder| Ok(session.record(encoder, &bindings)?))?);
        bare.push(time(&gpu, |encoder| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for &(pipeline, group, [x, y, z]) in &dispatches {
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, group, &[]);
                pass.dispatch_workgroups(x, y, z);
            }
            Ok(())
        })?);
    }
    println!("{} dispatches, medians of {} runs on {}", dispatches.len(), ours.len(), gpu.info().name);
    let [ours, bare] = [ours, bare].map(median);
    println!("Gridloom {ours:.1?}, bare wgpu {bare:.1?}, ratio {:.2}", ours.div_duration_f64(bare));
    Ok(())
}

/// The time from a new encoder to the return of its submit. The device's own work is waited for afterwards.
fn time(gpu: &Gpu, record: impl FnOnce(&mut wgpu::CommandEncoder) -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    record(&mut encoder)?;
    gpu.queue().submit([encoder.finish()]);
    let time = start.elapsed();
    gpu.device().poll(wgpu::PollType::wait_indefinitely())?;
    Ok(time)
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
