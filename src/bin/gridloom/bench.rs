//! `gridloom bench`

use std::io::{Write, stdout};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::Result;
use gridloom::Model;

use crate::invent::TrialArgs;
use crate::text::median_ms;
use crate::{progress, text};

/// Without `--runs`, it runs at least this often and for at least this long.
const ENOUGH: (usize, Duration) = (5, Duration::from_secs(2));

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gridloom bench model.onnx --dim batch=8
  gridloom bench model.onnx --input inputs.npz --runs 100 --json")]
pub struct Args {
    /// How many warm runs to time [default: at least 5, and 2 seconds of them]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    trial: TrialArgs,
}

pub fn run(Args { runs, json, trial }: Args) -> Result<()> {
    let start = Instant::now();
    let model = Model::load(&trial.model.model)?;
    let loading = start.elapsed();
    let (inputs, gpu) = (trial.inputs(model.inputs())?, trial.model.gpu.open()?);
    let start = Instant::now();
    let mut session = trial.model.session(&model, &gpu)?;
    let setup = loading + start.elapsed();
    let mut timed_run = || {
        let start = Instant::now();
        session.run(inputs.iter()).map(|_| start.elapsed())
    };
    let first_ms = (setup + progress::during("running", &mut timed_run)?).as_secs_f64() * 1e3;

    let (runs, duration) = runs.map_or(ENOUGH, |runs| (runs.get(), Duration::ZERO));
    let (bar, start, mut times) = (progress::bar("timing", Some(runs)), Instant::now(), Vec::new());
    while times.len() < runs || start.elapsed() < duration {
        times.push(timed_run()?);
        let fitting = duration.div_duration_f64(start.elapsed()) * times.len() as f64;
        bar.set_length(runs.max(fitting as usize) as u64);
        bar.inc(1);
    }
    drop(bar);
    let (runs, median_ms, statistics, adapter) = (times.len(), median_ms(times), session.statistics(), gpu.info().name);
    let mut out = stdout().lock();
    if json {
        let allocator = gpu.device().generate_allocator_report();
        let report = serde_json::json!({
            "adapter": adapter,
            "first_ms": first_ms,
            "median_ms": median_ms,
            "runs": runs,
            "dispatches": statistics.dispatches,
            "pipelines": statistics.pipelines,
            "device_bytes": statistics.device_bytes,
            "allocated_bytes": allocator.as_ref().map(|report| report.total_allocated_bytes),
            "reserved_bytes": allocator.as_ref().map(|report| report.total_reserved_bytes),
        });
        return Ok(writeln!(out, "{report}")?);
    }
    writeln!(out, "adapter       {adapter}")?;
    writeln!(out, "first result  {first_ms:.1} ms")?;
    writeln!(out, "warm run      {median_ms:.3} ms, the median of {runs}")?;
    writeln!(out, "dispatches    {}", statistics.dispatches)?;
    writeln!(out, "pipelines     {}", statistics.pipelines)?;
    Ok(writeln!(out, "device memory {}", text::bytes(statistics.device_bytes))?)
}
