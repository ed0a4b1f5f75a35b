//! `gridloom tune`

use std::io::{Write, stdout};
use std::time::{Duration, Instant};

use anyhow::Result;
use gridloom::{Model, TuneOptions, TuneReport, TunedKernel};
use serde_json::json;

use crate::invent::TrialArgs;
use crate::progress;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gridloom tune model.onnx
  gridloom tune model.onnx --dim sequence=128 --budget 300")]
pub struct Args {
    /// Start no candidate after this long; the next search carries on from there
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = parse_seconds)]
    budget: Duration,
    /// Search again for the kernels that are already tuned
    #[arg(long)]
    again: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    trial: TrialArgs,
}

fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or_else(|| "expected a number of seconds, such as 120".to_owned())
}

pub fn run(Args { budget, again, json, trial }: Args) -> Result<()> {
    let args = &trial.model;
    let (start, gpu, model) = (Instant::now(), args.gpu.open()?, Model::load(&args.model)?);
    let inputs = trial.inputs(model.inputs())?;
    let bar = progress::bar("compiling", Some(0));
    // Sizes that are fixed make other kernels than sizes that are left open, and later runs may do either.
    let mut programs = vec![args.options()];
    programs.extend((!args.dims.is_empty()).then(|| args.options_for_any_sizes()));
    let mut reports = Vec::new();
    for (position, options) in programs.iter().enumerate() {
        let budget = budget.saturating_sub(start.elapsed()) / (programs.len() - position) as u32;
        reports.push(model.tune(&gpu, options, inputs.iter(), &TuneOptions { budget, again }, |progress| {
            bar.set_length(progress.total as u64);
            bar.set_position(progress.done as u64);
            bar.set_message(progress.kernel.to_owned());
        })?);
    }
    bar.finish_and_clear();

    let kernels: Vec<&TunedKernel> = reports.iter().flat_map(|report| &report.kernels).collect();
    let count = |of: fn(&TuneReport) -> usize| reports.iter().map(of).sum::<usize>();
    let (known, left, file) = (count(|report| report.known), count(|report| report.left), &reports[0].file);
    let (mut out, adapter, ms) = (stdout().lock(), gpu.info().name, |time: Duration| time.as_secs_f64() * 1e3);
    if json {
        let describe = |kernel: &&TunedKernel| {
            json!({
                "kernel": kernel.name, "share": kernel.share,
                "default_ms": ms(kernel.default_time), "ms": ms(kernel.time), "winners": kernel.winners,
                "tried": kernel.tried, "rejected": kernel.rejected, "finished": kernel.is_finished,
            })
        };
        let (kernels, file) =
            (Vec::from_iter(kernels.iter().map(describe)), file.as_ref().map(|file| file.to_string_lossy()));
        let all = json!({"adapter": adapter, "kernels": kernels, "known": known, "left": left, "file": file});
        return Ok(writeln!(out, "{all}")?);
    }
    let width = kernels.iter().map(|kernel| kernel.name.len()).max().unwrap_or_default();
    if !kernels.is_empty() {
        writeln!(
            out,
            "{:>5} {:>10} {:>10} {:>5}  {:<width$}  winners",
            "%", "default ms", "tuned ms", "tried", "kernel"
        )?;
    }
    for TunedKernel { name, share, default_time, time, winners, tried, rejected, .. } in &kernels {
        let (share, before, after, winners) = (100.0 * share, ms(*default_time), ms(*time), winners.join("; "));
        writeln!(out, "{share:>5.1} {before:>10.3} {after:>10.3} {tried:>5}  {name:<width$}  {winners}")?;
        rejected.iter().try_for_each(|reason| writeln!(out, "      rejected {reason}"))?;
    }
    let faster = kernels.iter().filter(|kernel| !kernel.winners.is_empty()).count();
    writeln!(out, "{faster} of {} kernels got faster on {adapter}, and {known} were already tuned", kernels.len())?;
    if left > 0 {
        writeln!(out, "{left} are left: run this again, or with a larger --budget")?;
    }
    Ok(match file {
        Some(file) => writeln!(out, "later runs read the winners from {}", file.display()),
        None => writeln!(out, "nothing is kept, since there is no cache: set GRIDLOOM_CACHE to a folder"),
    }?)
}
