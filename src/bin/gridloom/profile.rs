//! `gridloom profile`

use std::io::{Write, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use gridloom::{DispatchTime, Model, write_file};
use indicatif::ProgressIterator;
use serde_json::{Value, json};

use crate::invent::TrialArgs;
use crate::text::median_ms;
use crate::{progress, text};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gridloom profile model.onnx --sort | head
  gridloom profile model.onnx --dim batch=8 --trace trace.json")]
pub struct Args {
    /// How many runs each time is the median of
    #[arg(long, value_name = "N", default_value = "5")]
    runs: NonZeroUsize,
    /// List the slowest dispatch first
    #[arg(long)]
    sort: bool,
    /// Write a trace, which ui.perfetto.dev opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    trial: TrialArgs,
}

/// A dispatch, with its position in the run and its median time.
struct Row<'a> {
    position: usize,
    ms: f64,
    dispatch: &'a DispatchTime,
}

impl Row<'_> {
    /// How many 10^9 a second it does of `amount`.
    fn rate(&self, amount: Option<u64>) -> Option<f64> {
        amount.filter(|_| self.ms > 0.0).map(|amount| amount as f64 / self.ms / 1e6)
    }

    fn json(&self) -> Value {
        let DispatchTime { kernel, sources, grid, operations, bytes, .. } = self.dispatch;
        json!({
            "position": self.position,
            "kernel": kernel,
            "nodes": sources,
            "grid": grid,
            "ms": self.ms,
            "flops": operations,
            "bytes": bytes,
            "gflops_per_second": self.rate(*operations),
            "gb_per_second": self.rate(*bytes),
        })
    }
}

pub fn run(Args { runs, sort, trace, json, trial }: Args) -> Result<()> {
    let model = Model::load(&trial.model.model)?;
    let (inputs, gpu) = (trial.inputs(model.inputs())?, trial.model.gpu.open()?);
    let mut session = trial.model.session(&model, &gpu)?;
    progress::during("running", || session.run(inputs.iter()))?;
    let profiles = (0..runs.get()).progress_with(progress::bar("timing", Some(runs.get())));
    let profiles = profiles.map(|_| session.profile(inputs.iter())).collect::<Result<Vec<_>, _>>()?;
    let row = |(position, dispatch): (usize, _)| {
        let times = profiles.iter().filter_map(|profile| profile.get(position)).map(|dispatch| dispatch.time);
        Row { position, ms: median_ms(times.collect()), dispatch }
    };
    let mut rows: Vec<_> = profiles[0].iter().enumerate().map(row).collect();
    let (adapter, total) = (gpu.info().name, rows.iter().fold(0.0, |total, row| total + row.ms));
    if let Some(path) = trace {
        write_file(path, trace_events(&rows, &adapter).as_bytes())?;
    }
    if sort {
        rows.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    }
    if json {
        let dispatches = Value::from_iter(rows.iter().map(Row::json));
        let report = json!({ "adapter": adapter, "total_ms": total, "dispatches": dispatches });
        return Ok(writeln!(stdout(), "{report}")?);
    }
    print_table(&rows, total)?;
    Ok(writeln!(stdout(), "{total:.3} ms in {} dispatches on {adapter}", rows.len())?)
}

fn print_table(rows: &[Row], total: f64) -> Result<()> {
    let width = rows.iter().map(|row| row.dispatch.kernel.len()).max().unwrap_or_default();
    let mut out = stdout().lock();
    let mut line = |[position, ms, share, flops, bytes, kernel, nodes]: [String; 7]| {
        writeln!(out, "{position:>4} {ms:>9} {share:>5} {flops:>8} {bytes:>7}  {kernel:<width$}  {nodes}")
    };
    line(["#", "ms", "%", "GFLOP/s", "GB/s", "kernel", "nodes"].map(String::from))?;
    for row in rows {
        let DispatchTime { kernel, sources, operations, bytes, .. } = row.dispatch;
        let rate = |amount| row.rate(amount).map_or("-".into(), |rate| format!("{rate:.2}"));
        let (ms, share) = (format!("{:.3}", row.ms), format!("{:.1}", 100.0 * row.ms / total));
        line([
            row.position.to_string(),
            ms,
            share,
            rate(*operations),
            rate(*bytes),
            text::names([kernel]),
            text::names(sources),
        ])?;
    }
    Ok(())
}

/// The dispatches end to end on one track, in the Trace Event format, which counts in microseconds.
fn trace_events(rows: &[Row], adapter: &str) -> String {
    let label = |kind, name| json!({ "ph": "M", "pid": 1, "tid": 1, "name": kind, "args": { "name": name } });
    // Whole nanoseconds keep a slice from overlapping the next by a rounding error.
    let slices = rows.iter().scan(0.0, |start, row| {
        let (name, length) = (row.dispatch.sources.first().unwrap_or(&row.dispatch.kernel), (row.ms * 1e6).round());
        let (ts, dur, args) = (*start / 1e3, length / 1e3, row.json());
        *start += length;
        Some(json!({ "ph": "X", "pid": 1, "tid": 1, "cat": "dispatch", "name": name, "ts": ts, "dur": dur, "args": args }))
    });
    let labels = [label("process_name", adapter), label("thread_name", "dispatches")];
    let trace = json!({ "traceEvents": labels.into_iter().chain(slices).collect::<Value>() });
    // Perfetto misses the end of a string whose last character is a backslash in its usual escape.
    trace.to_string().replace(r"\\", r"\u005c")
}
