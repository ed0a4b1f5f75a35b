//! `gridloom profile`

use std::io::{Write, stdout};
use std::num::NonZeroUsize;

use anyhow::Result;
use gridloom::Model;

use crate::common::{ModelArgs, median_ms};
use crate::inputs::Inputs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// How many runs each time is the median of
    #[arg(long, value_name = "N", default_value = "5")]
    runs: NonZeroUsize,
    /// List the slowest dispatch first
    #[arg(long)]
    sort: bool,
}

pub fn run(Args { model: args, runs, sort }: Args) -> Result<()> {
    let gpu = args.gpu.open()?;
    let mut session = Model::load(&args.model)?.session_with(&gpu, &args.options())?;
    let inputs = Inputs::read_or_invent(&args.inputs, session.inputs())?;
    session.run(inputs.iter())?;
    let profiles = (0..runs.get()).map(|_| session.profile(inputs.iter())).collect::<Result<Vec<_>, _>>()?;
    let median = |position| {
        median_ms(
            profiles
                .iter()
                .filter_map(|profile| profile.get(position))
                .map(|row: &gridloom::DispatchTime| row.time)
                .collect(),
        )
    };
    let mut rows: Vec<_> =
        profiles[0].iter().enumerate().map(|(position, row)| (position, median(position), row)).collect();
    if sort {
        rows.sort_by(|a, b| b.1.total_cmp(&a.1));
    }
    let total: f64 = rows.iter().map(|(_, ms, _)| ms).sum();
    let width = rows.iter().map(|(.., row)| row.kernel.len()).max().unwrap_or_default();
    let mut out = stdout().lock();
    writeln!(out, "{:>4} {:>9} {:>6}  {:<16} {:<width$}  source", "#", "ms", "%", "grid", "kernel")?;
    for (position, ms, row) in &rows {
        let (share, grid) = (100.0 * ms / total, row.grid.map(|size| size.to_string()).join("x"));
        writeln!(
            out,
            "{position:>4} {ms:>9.3} {share:>6.1}  {grid:<16} {:<width$}  {}",
            row.kernel,
            row.sources.join(", ")
        )?;
    }
    Ok(writeln!(out, "{total:.3} ms in {} dispatches on {}", rows.len(), gpu.info().name)?)
}
