//! `gridloom verify`

mod difference;
mod probes;
mod search;

use std::io::{Write, stdout};

use anyhow::{Result, bail, ensure};
use gridloom::ir::{Elements, Location, Module, ScalarType};
use gridloom::{DType, Model, Options, Phase, Precision, Tensor};
use serde_json::{Value, json};

use self::difference::Difference;
use self::probes::Probes;
use self::search::{Cause, Finding, Trial};
use crate::invent::TrialArgs;
use crate::{progress, text};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gridloom verify model.onnx --input inputs.npz
  gridloom verify model.onnx --dim batch=2 --dim length=16 --target gpu")]
pub struct Args {
    /// How far a float may be off, relative to its size [default: 0.001; more for a model in 16 bits]
    #[arg(long, value_name = "X")]
    tolerance: Option<f64>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    trial: TrialArgs,
}

pub fn run(Args { tolerance, json, trial }: Args) -> Result<()> {
    ensure!(tolerance.is_none_or(|tolerance| (0.0..1.0).contains(&tolerance)), "--tolerance must be from 0 to 1");
    let (args, model) = (&trial.model, Model::load(&trial.model.model)?);
    let (inputs, gpu) = (trial.inputs(model.inputs())?, args.gpu.open()?);
    let seeded = |options: Options| options.seed(args.seed.unwrap_or(0));
    let on_device = |model: &Model, options: &Options| -> Result<Vec<Elements>> {
        let outputs = progress::during("running", || model.session_with(&gpu, options)?.run(inputs.iter()))?;
        Ok(outputs.iter().map(|(_, tensor)| tensor.into()).collect())
    };
    let actual = on_device(&model, &seeded(args.options()))?;

    let pinned = model.compile_for(gpu.target(), Phase::Import, inputs.iter())?;
    let tensors: Vec<Tensor> = model.inputs().iter().filter_map(|input| inputs.get(&input.name).cloned()).collect();
    let options = seeded(args.options_for_any_sizes());
    let trial = Trial {
        inputs: &tensors,
        options: &options,
        tolerance: tolerance.unwrap_or_else(|| default_tolerance(&pinned, gpu.target().precision)),
        device: &|module| on_device(&Model::from_module(module)?, &options),
        progress: &|what, steps| {
            let bar = progress::bar(what, Some(steps));
            Box::new(move || bar.inc(1))
        },
    };
    let expected = trial.reference(&Probes::of(&pinned), |_, _| {})?;
    let outputs: Vec<_> = actual.iter().zip(&expected).map(|(a, b)| trial.compare(a, b, 0.0)).collect();
    let finding = match outputs.iter().all(|output| output.wrong == 0) {
        true => None,
        false => explain(&trial, model.compile(gpu.target(), Phase::Import, &args.options()).ok(), &pinned, &outputs)?,
    };

    let report = Report { model: &model, outputs, finding, tolerance: trial.tolerance, adapter: gpu.info().name };
    writeln!(stdout(), "{}", if json { report.json().to_string() } else { report.text() })?;
    if report.finding.is_some_and(|finding| finding.cause != Cause::Rounding) {
        bail!("the device's result is wrong; another --target or --adapter may get it right");
    }
    Ok(())
}

/// Searches the `general` program if it runs these inputs, since that is then the one that the session ran.
fn explain(trial: &Trial, general: Option<Module>, pinned: &Module, outputs: &[Difference]) -> Result<Option<Finding>> {
    if let Some(probes) = general.as_ref().map(Probes::of)
        && let Ok(stored) = trial.store_all(&probes)
    {
        return trial.explain(&probes, &stored, outputs);
    }
    let probes = Probes::of(pinned);
    trial.explain(&probes, &trial.store_all(&probes)?, outputs)
}

/// The reference rounds a 16-bit float after each op, where a kernel goes on in 32 bits.
fn default_tolerance(module: &Module, precision: Precision) -> f64 {
    let values = module.all_ops().into_iter().flat_map(|op| &module[op].results);
    let computed = values.filter(|&&value| module.as_constant(value).is_none());
    let tolerance = |&value| match module.ty(value).element() {
        ScalarType::BF16 => 8e-2,
        ScalarType::F16 => 1e-2,
        ScalarType::F32 if precision == Precision::F16 => 1e-2,
        _ => 0.0,
    };
    computed.map(tolerance).fold(1e-3, f64::max)
}

struct Report<'a> {
    model: &'a Model,
    outputs: Vec<Difference>,
    finding: Option<Finding>,
    tolerance: f64,
    adapter: String,
}

impl Report<'_> {
    fn text(&self) -> String {
        let outputs = self.model.outputs().iter().zip(&self.outputs);
        let outputs =
            outputs.map(|(info, output)| format!("{}: {}\n", info.name.escape_debug(), describe(output, info.dtype)));
        let verdict = match &self.finding {
            None => format!("{} and the reference agree to within {}", self.adapter, self.tolerance),
            Some(Finding { cause, node, difference }) => {
                let place = if *node == Location::Unknown { node.to_string() } else { format!("at {node}") };
                let reason = match cause {
                    Cause::Node => "the device computes it wrongly",
                    Cause::Fusion => "the device computes it rightly alone, and wrongly when it is fused",
                    Cause::Rounding => {
                        "this is no fault: each node is right for its inputs, and the model magnifies rounding errors"
                    }
                };
                let difference = describe(difference, difference.expected.element().dtype(false));
                format!("{} and the reference first part {place}\n  {difference}\n  {reason}", self.adapter)
            }
        };
        outputs.chain([verdict]).collect()
    }

    fn json(&self) -> Value {
        let named = |name: Value, difference: &Difference, dtype| {
            let Difference { actual, expected, largest, worst, wrong } = difference;
            let worst = (*largest > 0.0 && actual.shape() == expected.shape()).then(|| {
                let [device, reference] = [actual, expected].map(|tensor| text::json(dtype, tensor.bits_at(*worst)));
                json!({ "index": index(expected.shape(), *worst), "device": device, "reference": reference })
            });
            let shape = expected.shape();
            json!({ "name": name, "shape": shape, "wrong_elements": wrong, "largest_error": largest, "worst": worst })
        };
        let outputs = self.model.outputs().iter().zip(&self.outputs);
        let verdict = self.finding.as_ref().map_or("agree", |finding| match finding.cause {
            Cause::Node => "wrong",
            Cause::Fusion => "wrong_when_fused",
            Cause::Rounding => "rounding",
        });
        let node = self.finding.as_ref().map(|Finding { node, difference, .. }| {
            named(json!(node.names().first()), difference, difference.expected.element().dtype(false))
        });
        json!({
            "adapter": self.adapter,
            "tolerance": self.tolerance,
            "verdict": verdict,
            "node": node,
            "outputs": outputs.map(|(info, output)| named(json!(info.name), output, info.dtype)).collect::<Value>(),
        })
    }
}

fn describe(Difference { actual, expected, largest, worst, wrong }: &Difference, dtype: DType) -> String {
    let ty = format!("{dtype}{:?}", expected.shape());
    if actual.shape() != expected.shape() {
        return format!("{ty} has the shape {:?} on the device", actual.shape());
    }
    if *wrong == 0 {
        let error =
            if *largest == 0.0 { " exactly".to_owned() } else { format!("; the largest error is {largest:.1e}") };
        return format!("{ty} agrees{error}");
    }
    let [device, reference] = [actual, expected].map(|tensor| text::element(dtype, tensor.bits_at(*worst)));
    let (count, index) = (expected.len(), index(expected.shape(), *worst));
    format!(
        "{ty} differs in {wrong} of {count} elements; {index:?} is {device} on the device, and should be {reference}"
    )
}

/// The index at a row-major position.
fn index(shape: &[usize], position: usize) -> Vec<usize> {
    (0..shape.len()).map(|axis| position / shape[axis + 1..].iter().product::<usize>() % shape[axis]).collect()
}
