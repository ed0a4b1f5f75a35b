//! `gridloom check`

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gridloom::ir::Elements;
use gridloom::{DType, Gpu, Model, Tensor, read_tensors};
use serde_json::json;

use crate::arguments::GpuArgs;
use crate::{progress, text};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  gridloom check onnx/backend/test/data/node/test_conv*")]
pub struct Args {
    /// Folders that each hold model.onnx and test_data_set_N/{input,output}_N.pb
    #[arg(required = true, value_name = "DIR")]
    cases: Vec<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    gpu: GpuArgs,
}

pub fn run(Args { cases, json, gpu }: Args) -> Result<()> {
    let gpu = gpu.open()?;
    let (bar, mut failures) = (progress::bar("checking", Some(cases.len())), Vec::new());
    for case in &cases {
        if let Err(error) = check(case, &gpu) {
            let name = case.file_name().unwrap_or(case.as_os_str()).display().to_string();
            let reason = format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ");
            if !json {
                bar.suspend(|| writeln!(stdout(), "{name}: {reason}"))?;
            }
            failures.push(json!({ "case": name, "reason": reason }));
        }
        bar.inc(1);
    }
    drop(bar);
    let (passed, failed) = (cases.len() - failures.len(), failures.len());
    match json {
        true => writeln!(stdout(), "{}", json!({ "passed": passed, "failed": failed, "failures": failures }))?,
        false => writeln!(stdout(), "{passed} passed, {failed} failed")?,
    }
    ensure!(failed == 0, "not every case passed");
    Ok(())
}

fn check(case: &Path, gpu: &Gpu) -> Result<()> {
    let model = Model::load(case.join("model.onnx"))?;
    let tolerance = Tolerance::of(case)?;
    let data_sets = numbered(case, "test_data_set_", "");
    ensure!(!data_sets.is_empty(), "there is no test_data_set_0");
    let mut session = model.session(gpu)?;
    for data_set in data_sets {
        let read = |role, count| -> Result<Vec<Tensor>> {
            let files = numbered(&data_set, role, ".pb");
            ensure!(files.len() == count, "{} has {} {role}N.pb files, not {count}", data_set.display(), files.len());
            let read = files.iter().map(read_tensors).collect::<Result<Vec<_>, _>>()?;
            Ok(read.into_iter().flatten().map(|(_, tensor)| tensor).collect())
        };
        let (inputs, expected) = (read("input_", model.inputs().len())?, read("output_", model.outputs().len())?);
        let outputs = session.run(model.inputs().iter().map(|input| input.name.as_str()).zip(&inputs))?;
        for ((name, actual), expected) in outputs.iter().zip(&expected) {
            tolerance.compare(actual, expected).with_context(|| format!("wrong result in output {name:?}"))?;
        }
    }
    Ok(())
}

/// The paths in `folder` that are numbered from 0 on.
fn numbered(folder: &Path, prefix: &str, suffix: &str) -> Vec<PathBuf> {
    (0..).map(|number| folder.join(format!("{prefix}{number}{suffix}"))).take_while(|path| path.exists()).collect()
}

/// How far a float may be from the expected one, as in ONNX's own test runner.
struct Tolerance {
    relative: f64,
    absolute: f64,
}

impl Tolerance {
    /// What the case's `data.json` says, or else ONNX's defaults.
    fn of(case: &Path) -> Result<Self> {
        let path = case.join("data.json");
        let stated: serde_json::Value = match path.exists() {
            true => serde_json::from_slice(&std::fs::read(path)?).context("data.json is not JSON")?,
            false => serde_json::Value::Null,
        };
        Ok(Self {
            relative: stated["rtol"].as_f64().unwrap_or(1e-3),
            absolute: stated["atol"].as_f64().unwrap_or(1e-7),
        })
    }

    fn compare(&self, actual: &Tensor, expected: &Tensor) -> Result<()> {
        let dtype = expected.dtype();
        ensure!((actual.dtype(), actual.shape()) == (dtype, expected.shape()), "it is {actual:?}, not {expected:?}");
        let relative = if dtype == DType::BF16 { self.relative.max(1.0 / 64.0) } else { self.relative };
        let (actual, expected) = (Elements::from(actual), Elements::from(expected));
        let number = |bits| actual.element().decode(bits);
        let is_close = |a: f64, b: f64| match b.is_finite() {
            true => (a - b).abs() <= self.absolute + relative * b.abs(),
            false => a == b || (a.is_nan() && b.is_nan()),
        };
        let is_right = |a, b| a == b || (dtype.is_float() && is_close(number(a), number(b)));
        let mut wrong = actual.iter().zip(expected.iter()).enumerate().filter(|&(_, (a, b))| !is_right(a, b));
        let Some((position, (a, b))) = wrong.next() else { return Ok(()) };
        let (count, a, b) = (wrong.count() + 1, text::element(dtype, a), text::element(dtype, b));
        bail!("{count} of {} elements differ; element {position} is {a}, not {b}", actual.len())
    }
}
