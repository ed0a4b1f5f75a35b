//! `gridloom bench`

use std::io::{Write, stdout};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::Result;
use gridloom::Model;

use crate::common::{ModelArgs, median_ms};
use crate::inputs::Inputs;

/// Without `--runs`, it runs at least this often and for at least this long.
const ENOUGH: (usize, Duration) = (5, Duration::from_secs(2));

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// How many warm runs to time [default: at least 5, and 2 seconds of them]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Args { model: args, runs, json }: Args) -> Result<()> {
    let gpu = args.gpu.open()?;
    let start = Instant::now();
    let mut session = Model::load(&args.model)?.session_with(&gpu, &args.options())?;
    let setup = start.elapsed();
    let inputs = Inputs::read_or_invent(&args.inputs, session.inputs())?;
    let mut timed_run = || {
        let start = Instant::now();
        session.run(inputs.iter()).map(|_| start.elapsed())
    };
    let first_ms = (setup + timed_run()?).as_secs_f64() * 1e3;

    let (runs, duration) = runs.map_or(ENOUGH, |runs| (runs.get(), Duration::ZERO));
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < runs || start.elapsed() < duration {
        times.push(timed_run()?);
    }
    let (runs, median_ms, statistics, adapter) = (times.len(), median_ms(times), session.statistics(), gpu.info().name);
    let mut out = stdout().lock();
    if json {
        let report = serde_json::json!({
            "adapter": adapter,
            "first_ms": first_ms,
            "median_ms": median_ms,
            "runs": runs,
            "dispatches": statistics.dispatches,
            "pipelines": statistics.pipelines,
            "device_bytes": statistics.device_bytes,
        });
        return Ok(writeln!(out, "{report}")?);
    }
    writeln!(out, "adapter       {adapter}")?;
    writeln!(out, "first result  {first_ms:.1} ms")?;
    writeln!(out, "warm run      {median_ms:.3} ms, the median of {runs}")?;
    writeln!(out, "dispatches    {}", statistics.dispatches)?;
    writeln!(out, "pipelines     {}", statistics.pipelines)?;
    Ok(writeln!(out, "device memory {:.1} MiB", statistics.device_bytes as f64 / f64::from(1 << 20))?)
}
